//! The commands that steer a live run.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::{OneRun, wait_at_most};
use crate::cli::{Exit, output, runtime};
use crate::run::RunStore;
use crate::run::{Control, Taken};

/// How long `cancel` waits for a run to stop its agents.
const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

pub fn send(store: &RunStore, run: &OneRun, control: Control) -> Exit {
    let id = store.resolve(&run.run_id)?;
    runtime::block_on(store.control(&id, control.clone()))??;
    let effect = match &control {
        Control::Pause => "paused",
        Control::Continue(_) => "continued",
        Control::Stop { .. } => "stopped",
        Control::Restart { .. } => "restarted",
        Control::Decide { approved: true, .. } | Control::AllowForRun { .. } => "approved",
        Control::Decide { approved: false, .. } => "rejected",
        Control::Answer { .. } => "answered",
        Control::Cancel => "cancelled",
    };
    let (fields, sentence) = match &control {
        Control::Decide { .. } => {
            (json!({"run_id": id, "decision": effect}), format!("run {id} is {effect}"))
        }
        Control::Stop { agent } | Control::Restart { agent } => (
            json!({"run_id": id, "agent": agent, "effect": effect}),
            format!("the agent {agent:?} of run {id} is {effect}"),
        ),
        _ => (json!({"run_id": id, "effect": effect}), format!("run {id} is {effect}")),
    };
    match run.json {
        true => output::print_json(&fields)?,
        false => output::print_text(&format!("{sentence}\n"))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn cancel(store: &RunStore, run: &OneRun) -> Exit {
    let id = store.resolve(&run.run_id)?;
    let is_suspended = runtime::block_on(store.control(&id, Control::Cancel))?? == Taken::WhenContinued;
    let outcome = if is_suspended { store.outcome(&id)? } else { wait_at_most(store, &id, CANCEL_PATIENCE)? };
    let state = if is_suspended {
        "suspended, and will end as soon as its process continues"
    } else {
        outcome.status.as_str()
    };
    match run.json {
        true => output::print_json(&outcome)?,
        false => output::print_text(&format!("run {id} is {state}\n"))?,
    }
    Ok(ExitCode::from(u8::from(outcome.status.is_live())))
}
