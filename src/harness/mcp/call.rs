//! One tool call of a client, as the tools see it, and the tool that waits for a run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::user::{Asking, Question};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolResult, parse_arguments};
use crate::frontend::render;
use crate::harness::headline;
use crate::harness::session::{Approval, Caller, Proposal};
use crate::harness::workflow::reply_for;
use crate::run::{Event, EventSink, RunId, RunState, RunStore, Totals};

const LOOK_EVERY: Duration = Duration::from_millis(100);

/// What a call waits for. It goes on when the call has to return first.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Work {
    #[default]
    None,
    /// With a line that says how far it is.
    Run(RunId, String),
    Subagent(String),
}

pub(super) struct ClientCall {
    pub asking: Asking,
    pub approvals: mpsc::UnboundedSender<Question>,
    pub work: watch::Sender<Work>,
}

impl Caller for ClientCall {
    fn approve<'a>(&'a self, proposal: &'a Proposal<'a>) -> BoxFuture<'a, Approval> {
        Box::pin(async move {
            if matches!(self.asking, Asking::Never) {
                return Approval::Deferred;
            }
            let source = proposal.workflow.source();
            let title = format!("Run this workflow? {}", headline(proposal.goal.unwrap_or_default(), 200));
            // Clients cut a long question, so the script comes last.
            let parts = [
                proposal.plan().await,
                if proposal.args.is_empty() { String::new() } else { format!("args: {}", proposal.args) },
                render(source, &proposal.workflow.warnings, false),
                source.text().to_owned(),
            ];
            let parts: Vec<_> =
                parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
            match self.asking.ask(title.trim_end(), &parts.join("\n\n"), &self.approvals).await {
                Some(true) => Approval::Granted,
                Some(false) => Approval::Refused,
                None => Approval::Deferred,
            }
        })
    }

    fn watch_run(&self, id: &RunId, _: &CancellationToken) -> Box<dyn EventSink> {
        let watcher = RunWatcher { id: id.clone(), state: RunState::default(), work: self.work.clone() };
        show_run(&self.work, id, &watcher.state);
        Box::new(watcher)
    }

    fn watch_subagent(&self, id: &str) {
        self.work.send_replace(Work::Subagent(id.to_owned()));
    }
}

struct RunWatcher {
    id: RunId,
    state: RunState,
    work: watch::Sender<Work>,
}

impl EventSink for RunWatcher {
    fn event(&mut self, ms: u64, event: &Event<'_>) {
        self.state.apply(ms, event);
    }

    fn flush(&mut self) {
        show_run(&self.work, &self.id, &self.state);
    }
}

fn show_run(work: &watch::Sender<Work>, id: &RunId, state: &RunState) {
    let Totals { queued, running, done, replayed, failed, .. } = state.totals;
    let counts = [
        (done, "done"),
        (replayed, "replayed"),
        (failed, "failed"),
        (running, "running"),
        (queued, "queued"),
    ];
    let counts =
        counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}"));
    let approval =
        state.approval.as_ref().map(|_| format!("waiting for the user's `kinflow runs approve {id}`"));
    let words =
        [state.current_phase(), state.log.back().map(String::as_str)].map(|text| Some(headline(text?, 100)));
    let [phase, log] = words;
    let parts: Vec<_> =
        [format!("run {id}")].into_iter().chain(approval).chain(phase).chain(counts).chain(log).collect();
    let now = Work::Run(id.clone(), parts.join(" · "));
    work.send_if_modified(|shown| std::mem::replace(shown, now.clone()) != now);
}

/// It reads the run's journal, so it also serves for a run of another process.
pub(super) struct WaitTool {
    pub store: RunStore,
    pub call: Arc<ClientCall>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WaitArguments {
    run_id: String,
}

impl Tool for WaitTool {
    fn name(&self) -> &str {
        "workflow_wait"
    }

    fn description(&self) -> String {
        "Waits for a workflow that was still running or awaiting approval, and returns its result. \
         Call it again for as long as it says that the run goes on."
            .to_owned()
    }

    fn schema(&self) -> Value {
        let run_id = json!({"type": "string", "description": "As workflow gave it."});
        json!({"type": "object", "properties": {"run_id": run_id}, "required": ["run_id"], "additionalProperties": false})
    }

    fn call<'a>(&'a self, arguments: Value, _: &'a ToolContext) -> BoxFuture<'a, ToolResult> {
        Box::pin(async move {
            let WaitArguments { run_id } = parse_arguments(arguments)?;
            let id = self.store.resolve(run_id.trim()).map_err(ToolError::new)?;
            if !self.store.is_alive(&id) {
                return reply_for(&self.store.outcome(&id).map_err(ToolError::new)?, &[]);
            }
            let mut run = self.store.open(&id).map_err(ToolError::new)?;
            while run.state.status.is_live() {
                show_run(&self.call.work, &run.id, &run.state);
                tokio::time::sleep(LOOK_EVERY).await;
                run.refresh().map_err(ToolError::new)?;
            }
            reply_for(&run.outcome(), &[])
        })
    }
}
