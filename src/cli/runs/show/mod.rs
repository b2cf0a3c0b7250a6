//! `kinflow runs show`.

mod text;

use std::process::ExitCode;

use clap::Args;
use serde::Serialize;

use super::OneRun;
use crate::agent::{Message, Usage};
use crate::cli::{Exit, output, ui};
use crate::run::{
    AgentDetail, AgentRow, AgentStatus, Costs, Outcome, PendingApproval, PhaseRow, RunInfo, RunStore,
    RunSummary, Script, StoredRun,
};

#[derive(Args)]
pub struct ShowArgs {
    #[command(flatten)]
    run: OneRun,
    /// Show only the agents with this number, label or path
    #[arg(long)]
    agent: Option<String>,
    /// Show only the agents that failed
    #[arg(long)]
    failed: bool,
    /// Show every text in full, and every call with its transcript
    #[arg(long)]
    all: bool,
}

/// The outcome, and all that it leaves out.
#[derive(Serialize)]
struct Shown<'a> {
    #[serde(flatten)]
    outcome: Outcome,
    run: &'a RunInfo,
    elapsed_ms: u64,
    script: Option<&'a Script>,
    approval: Option<&'a PendingApproval>,
    phases: &'a [PhaseRow],
    log: Vec<&'a str>,
    costs: Costs,
    /// What the replayed answers cost when they were given.
    saved: Usage,
    /// The runs that began with the same run, the oldest first.
    chain: Vec<RunSummary>,
    damaged_lines: usize,
    calls: Vec<ShownCall<'a>>,
}

#[derive(Serialize)]
struct ShownCall<'a> {
    #[serde(flatten)]
    row: &'a AgentRow,
    #[serde(flatten)]
    detail: Option<&'a AgentDetail>,
    transcript: Vec<Message>,
}

pub fn execute(store: &RunStore, args: &ShowArgs) -> Exit {
    let run = store.open(&store.resolve(&args.run.run_id)?)?;
    let rows = wanted_rows(&run, args);
    if let Some(wanted) = args.agent.as_ref().filter(|_| rows.is_empty() && !args.failed) {
        return Err(format!("run {} has no agent with the number, label or path {wanted:?}", run.id).into());
    }
    let state = &run.state;
    if !args.run.json {
        let text = match args.agent.is_some() || args.failed {
            true => text::calls(&run, &rows),
            false => text::run(&run, &store.chain(&run.id), &rows, args.all),
        };
        output::print_text(&ui::safe(&text))?;
        return Ok(ExitCode::SUCCESS);
    }
    output::print_json(&Shown {
        outcome: run.outcome(),
        run: &state.info,
        elapsed_ms: state.elapsed_ms,
        script: run.script.as_ref(),
        approval: state.approval.as_ref(),
        phases: &state.trail,
        log: state.log.iter().map(String::as_str).collect(),
        costs: state.costs(),
        saved: state.summary().saved,
        chain: store.chain(&run.id),
        damaged_lines: run.damaged_lines,
        calls: with_transcripts(&run, &rows),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn wanted_rows<'a>(run: &'a StoredRun, args: &ShowArgs) -> Vec<&'a AgentRow> {
    let is_wanted = |row: &&AgentRow| {
        let is_named =
            |name: &String| name.parse() == Ok(row.agent) || *name == row.label || *name == row.path;
        args.agent.as_ref().is_none_or(is_named) && (!args.failed || row.status == AgentStatus::Failed)
    };
    let mut rows: Vec<&AgentRow> = run.state.agents.iter().filter(is_wanted).collect();
    rows.sort_unstable_by_key(|row| row.agent);
    rows
}

fn with_transcripts<'a>(run: &'a StoredRun, rows: &[&'a AgentRow]) -> Vec<ShownCall<'a>> {
    let mut transcripts = run.transcripts(rows.iter().map(|row| row.agent));
    let show = |&row: &&'a AgentRow| ShownCall {
        row,
        detail: run.detail(row.agent),
        transcript: transcripts.remove(&row.agent).iter().flatten().map(Message::for_display).collect(),
    };
    rows.iter().map(show).collect()
}
