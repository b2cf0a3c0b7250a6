//! One attempt of an agent call.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures::FutureExt;

use super::{Attempt, CutOff, Report, RunningStep, output};
use crate::agent::tools::{Mode, ToolSettings, Workspace};
use crate::agent::{Control, FailureKind, Outcome, Reply, Request};
use crate::exec::MAX_PROSE_BYTES;
use crate::run::Execution;
use crate::run::call::Call;

impl RunningStep {
    pub(super) async fn run_agent(self: &Arc<Self>, call: &Call, workspace: &Arc<Workspace>) -> Attempt {
        let (executor, request, policy) = (&self.executor, &call.request, &call.shared.options.policy);
        let tools = match policy.read_only {
            true => Arc::new(ToolSettings { mode: Mode::ReadOnly, ..(*executor.tools).clone() }),
            false => executor.tools.clone(),
        };
        let control = Control::new(self.cancel.child_token(), workspace.clone(), tools, self.clone());
        let running = AssertUnwindSafe(async { executor.agent.run(request, &control).await }).catch_unwind();
        // A worker keeps the time limit itself, since only it knows when the work begins.
        let time_limit =
            request.setup.timeout.filter(|_| !matches!(executor.execution, Execution::Workers(_)));
        let (ended, mut cut_off) = self.run_until_cut_off(running, &control.cancel, time_limit).await;
        let mut outcome = match ended {
            Some(Ok(outcome)) => outcome,
            Some(Err(_)) => Outcome::failed(format_args!("subagent {} crashed", request.name())),
            None => Reply::Cancelled.into(),
        };
        if cut_off.is_none() && control.cancel.is_cancelled() {
            cut_off = Some(CutOff::TimedOut);
        }
        let is_meant_to_end =
            self.cancel.is_cancelled() || self.state().met_cap || cut_off == Some(CutOff::Restarted);
        if outcome.reply == Reply::Cancelled && !is_meant_to_end {
            let cause = format!("subagent {} {}", request.name(), why_cut_off(call, cut_off));
            (outcome.reply, outcome.failure_kind) = (Reply::Failed(cause), FailureKind::CutOff);
        }
        check_answer(&mut outcome, request);
        match (&policy.output, &mut outcome.reply) {
            (Some(check), _) if executor.execution.is_real() => {
                output::check(check, &mut outcome, workspace.root())
            }
            // A simulated node's answer repeats its inputs, and so would double along a chain.
            (_, Reply::Text(answer)) if call.shared.is_node() && !executor.execution.is_real() => {
                answer.truncate(answer.floor_char_boundary(MAX_PROSE_BYTES));
            }
            _ => {}
        }
        if call.shared.is_node() && !policy.read_only && outcome.footprint.refused == Some(Mode::ReadOnly) {
            executor.reports.send(Report::Notice(format!(
                "`{}` was refused a write or a command under --mode read-only; --mode auto allows them",
                request.name()
            )));
        }
        self.report_the_rest(&mut outcome);
        Attempt { outcome, exit_code: None, cut_off }
    }
}

fn why_cut_off(call: &Call, cut_off: Option<CutOff>) -> String {
    let Some(limit) = call.request.setup.timeout.filter(|_| cut_off == Some(CutOff::TimedOut)) else {
        return "was killed before finishing".to_owned();
    };
    let setting = match (call.shared.is_node(), call.shared.options.timeout) {
        (false, _) => "its `timeout` option",
        (true, Some(_)) => "its `timeoutMs`",
        (true, None) => "--node-timeout",
    };
    format!("timed out after {} s; raise {setting}", limit.as_secs_f64())
}

/// Holds whatever an agent gave to the form that the rest of the run expects.
#[inline]
pub fn check_answer(outcome: &mut Outcome, request: &Request) {
    // An embedder's agent, or a file of fixed answers, may give the text that the script will see.
    if let Reply::Failed(text) = &mut outcome.reply
        && let Some(cause) = text.strip_prefix("error:")
    {
        *text = cause.trim_start().to_owned();
    }
    if let Some(schema) = &request.setup.schema {
        outcome.hold_to(schema);
    }
}
