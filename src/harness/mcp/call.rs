//! One tool call of a client, as the tools see it, and the tool that waits for a run.

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;

use super::user::{Elicitation, QueuedForm, approval_fields, is_approval};
use crate::agent::tools::{Tool, ToolContext, ToolError, ToolOutput, parse_arguments};
use crate::frontend::render;
use crate::harness::headline;
use crate::harness::session::{Approval, Caller, Harness, Proposal};
use crate::harness::workflow::reply_for;
use crate::run::{Event, EventSink, QuestionKind, RunId, RunState, Status, Totals};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// What a call waits for. It goes on when the call has to return first.
#[derive(Clone, Default, PartialEq)]
pub(super) enum Work {
    #[default]
    None,
    Run {
        id: RunId,
        /// One line that says how far it is.
        progress: String,
        /// What the run asks, and the command that answers it.
        question: Option<String>,
    },
    Subagent(String),
}

pub(super) struct ClientCall {
    pub elicitation: Elicitation,
    pub approvals: mpsc::UnboundedSender<QueuedForm>,
    pub work: watch::Sender<Work>,
}

impl Caller for ClientCall {
    fn can_ask(&self) -> bool {
        self.elicitation.is_supported()
    }

    fn approve<'a>(&'a self, proposal: &'a Proposal) -> BoxFuture<'a, Approval> {
        Box::pin(async move {
            if !self.can_ask() {
                return Approval::Deferred;
            }
            let source = proposal.workflow.source();
            let title =
                format!("Run this workflow? {}", headline(proposal.goal.as_deref().unwrap_or_default(), 200));
            let params = proposal.params.iter().map(|(name, value)| format!("{name}: {value}\n"));
            // Clients cut a long question, so what can be longest comes last.
            let parts = [
                proposal.plan().await,
                render(source, &proposal.workflow.warnings, false),
                source.text().to_owned(),
                params.collect(),
                if proposal.args.is_empty() { String::new() } else { format!("args: {}", proposal.args) },
            ];
            let parts: Vec<_> =
                parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
            let detail = parts.join("\n\n");
            match self
                .elicitation
                .ask(title.trim_end(), &detail, approval_fields(None), &self.approvals)
                .await
            {
                Some(result) if is_approval(&result) => Approval::Granted,
                Some(_) => Approval::Refused,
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
    let approval = (state.status != Status::Running).then(|| state.status.to_string());
    let words =
        [state.current_phase(), state.log.back().map(String::as_str)].map(|text| Some(headline(text?, 100)));
    let [phase, log] = words;
    let parts: Vec<_> =
        [format!("run {id}")].into_iter().chain(approval).chain(phase).chain(counts).chain(log).collect();
    let now = Work::Run { id: id.clone(), progress: parts.join(" · "), question: open_question(id, state) };
    work.send_if_modified(|shown| std::mem::replace(shown, now.clone()) != now);
}

fn open_question(id: &RunId, state: &RunState) -> Option<String> {
    // A request for permission that reaches nobody is refused, and so never waits.
    let pending = state.approval.as_ref().filter(|pending| pending.kind != QuestionKind::Permission)?;
    let command = match pending.kind {
        QuestionKind::Ask if pending.choices.is_empty() => format!("answer {id} TEXT"),
        QuestionKind::Ask => format!(
            "answer {id} CHOICE` (one of {}) or `runs cancel",
            headline(&pending.choices.join(", "), 2000)
        ),
        _ => format!("approve {id}` or `runs reject"),
    };
    Some(format!(
        "It asks: {}\nThey answer with `kinflow runs {command}`.",
        headline(&pending.question, 2000)
    ))
}

/// It reads the run's journal, so it also serves for a run of another process.
pub(super) struct WaitTool {
    pub harness: Arc<Harness>,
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
        "Waits for a workflow that had not ended, and returns its result. Call it again while the run goes on.".to_owned()
    }

    fn schema(&self) -> Value {
        let run_id = json!({"type": "string"});
        json!({"type": "object", "properties": {"run_id": run_id}, "required": ["run_id"], "additionalProperties": false})
    }

    fn run<'a>(
        &'a self,
        arguments: Value,
        _: &'a ToolContext,
    ) -> BoxFuture<'a, Result<ToolOutput, ToolError>> {
        Box::pin(async move {
            let WaitArguments { run_id } = parse_arguments(arguments)?;
            let (store, workspace) = (self.harness.runner.store(), &self.harness.runner.settings.workspace);
            let reply = |outcome| reply_for(&outcome, &[], workspace).map(ToolOutput::from);
            while let Some(starting) = self.harness.unrecorded_run(run_id.trim()) {
                if let Ok(outcome) = tokio::time::timeout(POLL_INTERVAL, starting).await {
                    return reply(outcome);
                }
            }
            let id = store.resolve(run_id.trim()).map_err(ToolError::new)?;
            if !store.is_alive(&id) {
                return reply(store.outcome(&id).map_err(ToolError::new)?);
            }
            let mut run = store.open(&id).map_err(ToolError::new)?;
            while run.state.status.is_live() {
                show_run(&self.call.work, &run.id, &run.state);
                tokio::time::sleep(POLL_INTERVAL).await;
                run.refresh().map_err(ToolError::new)?;
            }
            reply(run.outcome())
        })
    }
}
