//! A tool call until its reply: progress, questions, cancellation and the client's time limit.

use std::collections::BTreeMap;
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ElicitRequest, ElicitResult,
    ElicitationAction, InputRequest, InputRequiredResult, ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep_until, timeout};

use super::Server;
use super::call::Work;
use super::user::QueuedForm;
use crate::agent::tools::{ToolError, ToolResult};
use crate::lock;
use crate::run::RunId;

const PROGRESS_GAP: Duration = Duration::from_millis(100);
/// Some clients wait longer for each notification.
const HEARTBEAT: Duration = Duration::from_secs(5);
/// Clients give up on a call that has asked about ten questions.
const MOST_QUESTIONS: u32 = 6;
const MOST_AWAITING_ANSWERS: usize = 32;
const QUESTION: &str = "approval";

/// A call on a task of its own, which may take several requests to finish.
pub(super) struct PendingCall {
    pub task: JoinHandle<ToolResult>,
    pub work: watch::Receiver<Work>,
    pub approvals: mpsc::UnboundedReceiver<QueuedForm>,
    /// Nothing is lost when it is abandoned.
    pub only_waits: bool,
    pub questions: u32,
}

/// A call whose reply was a question.
pub(super) struct CallAwaitingAnswer {
    handle: String,
    request: CallToolRequestParams,
    call: PendingCall,
    /// None once another call has taken it over.
    question: Option<QueuedForm>,
}

impl Server {
    pub(super) async fn drive_call(
        &self,
        mut call: PendingCall,
        request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let deadline = Instant::now() + self.reply_time_for(context);
        let (mut notified, mut quiet_until) = (0.0, Instant::now());
        let result = loop {
            let can_be_left_running = *call.work.borrow() != Work::None;
            let next_progress = async {
                sleep_until(quiet_until).await;
                let _ = timeout(HEARTBEAT, call.work.changed()).await;
            };
            tokio::select! {
                biased;
                () = context.ct.cancelled() => {
                    call.task.abort();
                    if let Work::Run { id, .. } = &*call.work.borrow() {
                        self.harness.cancel_run(id);
                    }
                    return self.reply(Err(ToolError::new("cancelled")));
                }
                () = next_progress => {
                    let line = self.line_for(&call.work.borrow());
                    if let (Some(token), Some(line)) = (context.meta.get_progress_token(), line) {
                        // Counts notifications: the number must grow, and a run has no known total.
                        notified += 1.0;
                        let progress = ProgressNotificationParam::new(token, notified).with_message(line);
                        let _ = context.peer.notify_progress(progress).await;
                    }
                    quiet_until = Instant::now() + PROGRESS_GAP;
                    // Only the model can tell the user of a question that the client cannot show.
                    let has_question = matches!(&*call.work.borrow(), Work::Run { question: Some(_), .. });
                    if has_question && !call.only_waits && self.user.is_out_of_reach() {
                        break Ok(self.leave_running(call));
                    }
                }
                ended = &mut call.task => {
                    break ended.unwrap_or_else(|error| Err(ToolError(format!("the tool crashed: {error}"))));
                }
                Some(question) = call.approvals.recv() => return self.reply_with_form(call, request, question),
                Some(question) = self.user.next_form(), if can_be_left_running => {
                    if call.questions < MOST_QUESTIONS {
                        return self.reply_with_form(call, request, question);
                    }
                    self.user.queue_again(question);
                    break Ok(self.leave_running(call));
                }
                () = sleep_until(deadline), if can_be_left_running => break Ok(self.leave_running(call)),
            }
        };
        self.reply(result)
    }

    fn reply(&self, result: ToolResult) -> CallToolResponse {
        let notices = self.harness.take_notices().into_iter().map(|notice| format!("Notice: {notice}"));
        let reminders = notices.chain(self.harness.subagents().take_reminders()).map(ContentBlock::text);
        let content = |text| [ContentBlock::text(text)].into_iter().chain(reminders).collect();
        match result {
            Ok(text) => CallToolResult::success(content(text)).into(),
            Err(error) => CallToolResult::error(content(error.into_text())).into(),
        }
    }

    fn line_for(&self, work: &Work) -> Option<String> {
        match work {
            Work::None => None,
            Work::Run { progress: line, .. } => Some(line.clone()),
            Work::Subagent(id) => {
                let row = self.harness.subagents().row(id)?;
                let latest =
                    row.tool_calls.last().map(|call| format!(" · {}", call.line)).unwrap_or_default();
                Some(format!("{id} ({}) · {} tool calls{latest}", row.profile, row.tool_calls.len()))
            }
        }
    }

    /// Says how to wait for the work, which goes on.
    fn leave_running(&self, call: PendingCall) -> String {
        if call.only_waits {
            call.task.abort();
        }
        let work = call.work.borrow();
        let line = self.line_for(&work).unwrap_or_default();
        match &*work {
            Work::Run { id, question: Some(question), .. } => format!(
                "status: waiting\nrun_id: {id}\nThe workflow waits for the user, and the answer is theirs alone. {question}\n\
                 Tell them so, and then call workflow_wait for its result."
            ),
            Work::Run { id, .. } => format!(
                "status: running\nrun_id: {id}\nThe workflow is still running ({line}). Do not start it again: call workflow_wait for its result."
            ),
            Work::Subagent(id) => format!(
                "The subagent is still running ({line}). For its answer call agent_output with agent_id \"{id}\" and wait true."
            ),
            Work::None => line,
        }
    }

    fn reply_with_form(
        &self,
        mut call: PendingCall,
        request: CallToolRequestParams,
        question: QueuedForm,
    ) -> CallToolResponse {
        call.questions += 1;
        let (handle, form) = (RunId::generate().to_string(), ElicitRequest::new(question.form.clone()));
        let mut awaiting_answers = lock(&self.awaiting_answers);
        if awaiting_answers.len() == MOST_AWAITING_ANSWERS {
            let oldest = awaiting_answers.remove(0).call;
            if oldest.only_waits || *oldest.work.borrow() == Work::None {
                oldest.task.abort();
            }
        }
        awaiting_answers.push(CallAwaitingAnswer {
            handle: handle.clone(),
            request,
            call,
            question: Some(question),
        });
        let questions = BTreeMap::from([(QUESTION.to_owned(), InputRequest::Elicitation(form))]);
        InputRequiredResult::new(Some(questions), Some(handle)).into()
    }

    /// Gives a call its answer. A handle serves once, and only for the call that it was made for.
    pub(super) fn take_answered_call(
        &self,
        handle: &str,
        request: &CallToolRequestParams,
    ) -> Option<PendingCall> {
        let mut awaiting_answers = lock(&self.awaiting_answers);
        let is_it = |each: &CallAwaitingAnswer| {
            each.handle == handle
                && (&each.request.name, &each.request.arguments) == (&request.name, &request.arguments)
        };
        let position = awaiting_answers.iter().position(is_it)?;
        let CallAwaitingAnswer { call, question, .. } = awaiting_answers.remove(position);
        let response = request.input_responses.as_ref().and_then(|responses| responses.get(QUESTION));
        let result = response.and_then(|response| serde_json::from_value(response.clone()).ok());
        if let Some(question) = question {
            let _ =
                question.answer.send(result.unwrap_or_else(|| ElicitResult::new(ElicitationAction::Cancel)));
        }
        Some(call)
    }

    /// A client may drop a call that was answered with a question. The agent that asked would hold
    /// up all others for ever, so its question goes to the next call that waits.
    pub(super) fn reclaim_questions(&self) {
        let mut awaiting_answers = lock(&self.awaiting_answers);
        let of_agents = awaiting_answers.iter_mut().filter(|each| *each.call.work.borrow() != Work::None);
        of_agents
            .filter_map(|each| each.question.take())
            .for_each(|question| self.user.queue_again(question));
    }
}
