//! Carries a tool call to its reply: progress, questions, cancellation and the client's time limit.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, InputRequest,
    InputRequiredResult, ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::Server;
use super::call::Work;
use super::user::{Question, is_yes};
use crate::agent::tools::{ToolError, ToolResult};
use crate::lock;
use crate::run::RunId;

const PROGRESS_GAP: Duration = Duration::from_millis(100);
/// Some clients wait longer for each notification.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Clients give up on a call that has asked about ten questions.
const MOST_QUESTIONS: u32 = 6;
const MOST_PARKED: usize = 32;
const QUESTION: &str = "approval";

/// A call on a task of its own, which may take several requests to finish.
pub(super) struct Flight {
    pub task: JoinHandle<ToolResult>,
    pub work: watch::Receiver<Work>,
    pub approvals: mpsc::UnboundedReceiver<Question>,
    /// Nothing is lost when it is abandoned.
    pub only_waits: bool,
    pub questions: u32,
}

/// A call whose reply was a question.
pub(super) struct Parked {
    handle: String,
    request: CallToolRequestParams,
    flight: Flight,
    /// None once another call has taken it over.
    question: Option<Question>,
}

impl Server {
    pub(super) async fn carry(
        &self,
        mut flight: Flight,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let deadline = Instant::now() + self.patience_of(context);
        let (mut notified, mut quiet_until) = (0.0, Instant::now());
        let result = loop {
            let can_go_on_alone = *flight.work.borrow() != Work::None;
            let news = async {
                sleep_until(quiet_until).await;
                let _ = timeout(HEARTBEAT, flight.work.changed()).await;
            };
            tokio::select! {
                biased;
                () = context.ct.cancelled() => {
                    flight.task.abort();
                    if let Work::Run(id, _) = &*flight.work.borrow() {
                        self.harness.cancel_run(id);
                    }
                    return CallToolResult::error(vec![ContentBlock::text("error: cancelled")]).into();
                }
                () = news => {
                    let line = self.line_for(&flight.work.borrow());
                    if let (Some(token), Some(line)) = (context.meta.get_progress_token(), line) {
                        // Counts notifications: the number must grow, and a run has no known total.
                        notified += 1.0;
                        let progress = ProgressNotificationParam::new(token, notified).with_message(line);
                        let _ = context.peer.notify_progress(progress).await;
                    }
                    quiet_until = Instant::now() + PROGRESS_GAP;
                }
                ended = &mut flight.task => {
                    break ended.unwrap_or_else(|error| Err(ToolError(format!("the tool crashed: {error}"))));
                }
                Some(question) = flight.approvals.recv() => return self.park(flight, request, question),
                Some(question) = self.user.next_question(), if can_go_on_alone => {
                    if flight.questions < MOST_QUESTIONS {
                        return self.park(flight, request, question);
                    }
                    self.user.ask_again(question);
                    break Ok(self.leave_running(flight));
                }
                () = sleep_until(deadline), if can_go_on_alone => break Ok(self.leave_running(flight)),
            }
        };
        self.reply(result)
    }

    fn reply(&self, result: ToolResult) -> CallToolResponse {
        let reminders = self.harness.subagents().take_reminders().into_iter().map(ContentBlock::text);
        let content = |text| [ContentBlock::text(text)].into_iter().chain(reminders).collect();
        match result {
            Ok(text) => CallToolResult::success(content(text)).into(),
            Err(error) => CallToolResult::error(content(error.into_text())).into(),
        }
    }

    fn line_for(&self, work: &Work) -> Option<String> {
        match work {
            Work::None => None,
            Work::Run(_, line) => Some(line.clone()),
            Work::Subagent(id) => {
                let row = self.harness.subagents().row(id)?;
                let latest =
                    row.tool_calls.last().map(|call| format!(" · {}", call.line)).unwrap_or_default();
                Some(format!("{id} ({}) · {} tool calls{latest}", row.profile, row.tool_calls.len()))
            }
        }
    }

    /// Says how to wait for the work, which goes on.
    fn leave_running(&self, flight: Flight) -> String {
        if flight.only_waits {
            flight.task.abort();
        }
        let work = flight.work.borrow();
        let line = self.line_for(&work).unwrap_or_default();
        match &*work {
            Work::Run(id, _) => format!(
                "The workflow is still running ({line}). Do not start it again: call workflow_wait for its result.\n\nrun_id: {id}"
            ),
            Work::Subagent(id) => format!(
                "The subagent is still running ({line}). For its answer call agent_output with agent_id \"{id}\" and wait true."
            ),
            Work::None => line,
        }
    }

    fn park(
        &self,
        mut flight: Flight,
        request: CallToolRequestParams,
        question: Question,
    ) -> CallToolResponse {
        flight.questions += 1;
        let (handle, form) = (RunId::generate().to_string(), ElicitRequest::new(question.form.clone()));
        let mut parked = lock(&self.parked);
        if parked.len() == MOST_PARKED {
            let oldest = parked.remove(0).flight;
            if oldest.only_waits || *oldest.work.borrow() == Work::None {
                oldest.task.abort();
            }
        }
        parked.push(Parked { handle: handle.clone(), request, flight, question: Some(question) });
        let questions = BTreeMap::from([(QUESTION.to_owned(), InputRequest::Elicitation(form))]);
        InputRequiredResult::new(Some(questions), Some(handle)).into()
    }

    /// Gives a call its answer. A handle serves once, and only for the call that it was made for.
    pub(super) fn unpark(&self, handle: &str, request: &CallToolRequestParams) -> Option<Flight> {
        let mut parked = lock(&self.parked);
        let is_it = |each: &Parked| {
            each.handle == handle
                && (&each.request.name, &each.request.arguments) == (&request.name, &request.arguments)
        };
        let position = parked.iter().position(is_it)?;
        let Parked { flight, question, .. } = parked.remove(position);
        let response = request.input_responses.as_ref().and_then(|responses| responses.get(QUESTION));
        let result = response.and_then(|response| serde_json::from_value(response.clone()).ok());
        if let Some(question) = question {
            let _ = question.answer.send(result.as_ref().is_some_and(is_yes));
        }
        Some(flight)
    }

    /// A client may drop a call that was answered with a question. The agent that asked would hold
    /// up all others for ever, so its question goes to the next call that waits.
    pub(super) fn reclaim_questions(&self) {
        let mut parked = lock(&self.parked);
        let of_agents = parked.iter_mut().filter(|each| *each.flight.work.borrow() != Work::None);
        of_agents.filter_map(|each| each.question.take()).for_each(|question| self.user.ask_again(question));
    }
}
