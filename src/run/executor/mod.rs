//! Carries out one live step of any kind: in its worktree, with its attempts, until it ends or is cut off.

mod agent;
mod command;
mod output;
mod question;
mod supervisor;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::Notify;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender};
use tokio_util::sync::CancellationToken;

pub use self::agent::check_answer;
use super::budget::Budget;
use super::call::{Call, FinishedCall, Tree, cause_of};
use super::ending::Ending;
use super::questions::Questions;
use super::recorder::LiveStep;
use super::watch::RunMonitor;
use super::worktrees::{StepOutcome, TreeLease, TreeMark, TreeUser, WorktreeError, Worktrees};
use super::{Event, Execution};
use crate::agent::tools::{ToolSettings, Workspace};
use crate::agent::{Agent, Assignment, FailureKind, Message, Outcome, PromptForecast, Reply, Usage};
use crate::exec::CallKind;
use crate::frontend::package::FailureCode;

/// What all the steps of a run share.
pub struct Executor {
    pub agent: Arc<dyn Agent>,
    pub execution: Execution,
    pub workspace: Arc<Workspace>,
    pub worktrees: Worktrees,
    pub tools: Arc<ToolSettings>,
    pub questions: Arc<Questions>,
    pub budget: Arc<Budget>,
    pub watch: Arc<RunMonitor>,
    /// None where no prompt is sent.
    pub forecast: Option<Arc<PromptForecast>>,
    /// Cuts off every step.
    pub cancel: CancellationToken,
    pub reports: Reports,
}

/// What a step tells the engine while it runs.
pub enum Report {
    Event(Box<Event<'static>>),
    Notice(String),
    Ending(Ending),
}

#[derive(Clone)]
pub struct Reports(UnboundedSender<Report>);

impl Reports {
    pub fn channel() -> (Self, UnboundedReceiver<Report>) {
        let (sender, receiver) = tokio::sync::mpsc::unbounded_channel();
        (Self(sender), receiver)
    }

    pub fn send(&self, report: Report) {
        // Nobody listens once the run has ended.
        let _ = self.0.send(report);
    }

    pub fn event(&self, event: Event<'static>) {
        self.send(Report::Event(Box::new(event)));
    }
}

/// One step while it runs. The engine steers it through this, and its agent reports to it.
pub struct RunningStep {
    pub path: String,
    pub label: String,
    pub is_question: bool,
    number: usize,
    executor: Arc<Executor>,
    record: LiveStep,
    assignment: Option<Assignment>,
    /// Whether its agent can be cut off between two requests, and go on from there in a later run.
    can_go_on: bool,
    cancel: CancellationToken,
    restart: Notify,
    state: Mutex<StepState>,
}

#[derive(Default)]
struct StepState {
    /// What the current attempt has reported.
    usage: Usage,
    message_count: usize,
    /// The current attempt's messages, kept only in a thread.
    messages: Option<Vec<Message>>,
    model: Option<String>,
    open_limit_waits: usize,
    was_held_back: bool,
    was_stopped: bool,
    /// It started a subagent that the cap on agents has no room for yet.
    is_past_agent_cap: bool,
    /// A cap ended it between two requests.
    met_cap: bool,
    is_in_request: bool,
    cancels_after_request: bool,
}

/// How one attempt ended.
struct Attempt {
    outcome: Outcome,
    exit_code: Option<i32>,
    cut_off: Option<CutOff>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CutOff {
    Cancelled,
    TimedOut,
    Restarted,
}

impl From<Outcome> for Attempt {
    fn from(outcome: Outcome) -> Self {
        Self { outcome, exit_code: None, cut_off: None }
    }
}

impl RunningStep {
    pub fn new(
        executor: Arc<Executor>,
        call: &Call,
        record: LiveStep,
        assignment: Option<Assignment>,
    ) -> Self {
        let messages = call.shared.thread.as_ref().map(|_| Vec::new());
        Self {
            path: call.request.path.clone(),
            label: call.label().to_owned(),
            is_question: !call.takes_permit(),
            number: call.id.0,
            record,
            assignment,
            can_go_on: call.shared.is_agent && executor.agent.can_go_on(call.request.setup.chosen_model()),
            cancel: executor.cancel.child_token(),
            restart: Notify::new(),
            state: Mutex::new(StepState { messages, ..StepState::default() }),
            executor,
        }
    }

    /// Ends the step as a failure.
    pub fn stop(&self) {
        self.state().was_stopped = true;
        self.cancel.cancel();
    }

    /// Cuts the step off, but first lets it get the reply that it is paying for.
    pub fn cancel_after_request(&self) {
        self.state().cancels_after_request = true;
        let is_in_request = self.state().is_in_request && self.executor.execution == Execution::Local;
        self.set_in_request(is_in_request);
    }

    fn set_in_request(&self, is_in_request: bool) {
        let mut state = self.state();
        state.is_in_request = is_in_request;
        if state.cancels_after_request && !is_in_request {
            self.cancel.cancel();
        }
    }

    /// Cuts the current attempt off, and makes it again from the start.
    pub fn restart(&self) {
        self.restart.notify_one();
    }

    /// What the last attempt added to its thread.
    pub fn take_messages(&self) -> Vec<Message> {
        self.state().messages.take().unwrap_or_default()
    }

    fn state(&self) -> MutexGuard<'_, StepState> {
        crate::lock(&self.state)
    }

    pub async fn run(self: Arc<Self>, mut call: Call, started_ms: u64) -> FinishedCall {
        let (mut attempt, lease) = match self.enter_tree(&call).await {
            Ok(lease) => {
                let folder = lease.as_ref().map_or(&self.executor.workspace, |lease| &lease.workspace);
                let workspace = self.record.workspace(folder);
                (self.attempts(&mut call, &workspace).await, lease)
            }
            Err(error) => (Outcome::failed(error).into(), None),
        };
        // An answer that came just as it was stopped has been paid for, and stands.
        let was_stopped = self.state().was_stopped && attempt.outcome.reply == Reply::Cancelled;
        if was_stopped {
            let Outcome { reply, failure_kind, .. } = stopped(&call);
            (attempt.outcome.reply, attempt.outcome.failure_kind) = (reply, failure_kind);
        }
        self.record.finish(&mut attempt.outcome).await;
        // The refusal may be why it failed, and the failure's own cause does not say so.
        if let Some(refusal) = attempt.outcome.footprint.unasked()
            && call.shared.is_agent
            && cause_of(&attempt.outcome.reply).is_some()
        {
            self.executor.reports.send(Report::Notice(format!("{}: {refusal}", self.label)));
        }
        let tree = self.leave_tree(lease, &attempt).await;
        let (Attempt { outcome, exit_code, .. }, was_held_back) = (attempt, self.state().was_held_back);
        FinishedCall { call, outcome, started_ms, exit_code, tree, was_held_back, was_stopped }
    }

    async fn enter_tree(&self, call: &Call) -> Result<Option<TreeLease>, WorktreeError> {
        if !self.executor.needs_tree(call) || self.cancel.is_cancelled() {
            return Ok(None);
        }
        let (worktrees, name) = (&self.executor.worktrees, call.shared.tree.name());
        if call.shared.options.policy.keeps_worktree {
            worktrees.keep_named_trees();
        }
        let user = if call.shared.is_agent { TreeUser::Agent } else { TreeUser::Command }(&self.label);
        let mut lease = match self.record.earlier_tree() {
            _ if !self.executor.execution.is_real() => worktrees.rehearse().await?,
            Some(mark) => worktrees.reenter_tree(mark, name, user).await?,
            None => worktrees.enter_tree(name, user).await?,
        };
        lease.mark.iter().for_each(|mark| self.record.entered_tree(mark));
        lease.notes.drain(..).for_each(|note| self.executor.reports.send(Report::Notice(note)));
        Ok(Some(lease))
    }

    async fn leave_tree(&self, lease: Option<TreeLease>, last: &Attempt) -> Option<TreeMark> {
        let outcome = match last.outcome.reply {
            Reply::Text(_) if last.exit_code.is_some_and(|code| code != 0) => StepOutcome::ExitedNonZero,
            Reply::Text(_) | Reply::Json(_) if last.outcome.footprint.unasked().is_none() => {
                StepOutcome::Succeeded
            }
            Reply::Cancelled | Reply::Fatal(_) => StepOutcome::Stopped,
            _ => StepOutcome::Failed,
        };
        let left = self.executor.worktrees.leave_tree(lease?, outcome).await;
        if let Some(kept) = left.kept.filter(|kept| kept.is_first_report) {
            self.executor.reports.event(Event::WorktreeKept(Cow::Owned(kept.worktree)));
        }
        left.mark
    }

    async fn attempts(self: &Arc<Self>, call: &mut Call, workspace: &Arc<Workspace>) -> Attempt {
        let prompt_length = call.request.prompt.len();
        let mut last = Attempt::from(Outcome::from(Reply::Cancelled));
        while self.until_allowed(call.shared.is_agent).await {
            // A restart that came before the attempt has nothing to cut off.
            let _ = self.restart.notified().now_or_never();
            let attempt = match &call.kind {
                CallKind::Agent => self.run_agent(call, workspace).await,
                CallKind::Command(command) => self.run_command(call, command, workspace).await,
                CallKind::Question { choices } => self.ask(call, choices).await,
                CallKind::Approval { question } => self.ask_approval(call, question).await,
            };
            let earlier = std::mem::replace(&mut last, attempt).outcome;
            last.outcome.usage += earlier.usage;
            last.outcome.footprint.merge(earlier.footprint);
            if last.cut_off == Some(CutOff::Restarted) {
                self.executor.reports.event(Event::AgentRestarted { agent: self.number });
            } else if !self.prepare_retry(call, prompt_length, &last).await {
                break;
            }
            self.start_afresh(call);
        }
        if call.shared.is_node() {
            name_the_failure(&mut last);
        }
        last
    }

    /// False if there is to be no other attempt.
    async fn prepare_retry(&self, call: &mut Call, prompt_length: usize, last: &Attempt) -> bool {
        let (policy, retries, request) =
            (call.shared.options.policy.retry.as_ref(), call.shared.retries(), &mut call.request);
        let Some((cause, code)) = cause_of(&last.outcome.reply).zip(last.failure_code()) else {
            return false;
        };
        let is_covered =
            policy.and_then(|policy| policy.on.as_ref()).is_none_or(|codes| codes.contains(&code));
        if !is_covered || request.attempt >= retries || self.cancel.is_cancelled() {
            return false;
        }
        let backoff =
            policy.map(|policy| (policy.initial_backoff_ms << request.attempt).min(policy.max_backoff_ms));
        let (agent, delay_ms) = (self.number, backoff.unwrap_or(0));
        request.attempt += 1;
        let code_prefix = if call.shared.is_node() { format!("{}: ", code.as_str()) } else { String::new() };
        let news = format!("retry {} of {retries}: {code_prefix}{cause}", request.attempt);
        if delay_ms > 0 {
            self.executor.reports.event(Event::AgentWaiting { agent, delay_ms, cause: news.clone().into() });
            self.cancel.run_until_cancelled(tokio::time::sleep(Duration::from_millis(delay_ms))).await;
        }
        // An agent that fails at once must not keep the engine from its clock.
        tokio::task::yield_now().await;
        self.executor.reports.event(Event::AgentActivity { agent, text: news.into() });
        request.prompt.truncate(prompt_length);
        if call.shared.is_node() && code == FailureCode::OutputInvalid {
            request.prompt += &format!("\n\nAn earlier attempt's output was refused: {cause}");
        }
        true
    }

    fn start_afresh(&self, call: &mut Call) {
        if let Some(earlier) = &mut call.request.earlier {
            earlier.cut_off.clear();
            earlier.begun_calls.clear();
        }
        self.state().messages.iter_mut().for_each(Vec::clear);
        self.record.start_again();
    }

    /// Runs `work` until it ends or is cut off. Then `cancel` fires, and it has `grace` to stop its
    /// processes and say what it used.
    async fn run_until_cut_off<T>(
        &self,
        work: impl Future<Output = T>,
        cancel: &CancellationToken,
        time_limit: Option<Duration>,
    ) -> (Option<T>, Option<CutOff>) {
        let mut work = std::pin::pin!(work);
        let clock = self.executor.tools.gate.clock();
        let cut_off = tokio::select! {
            biased;
            () = self.cancel.cancelled() => CutOff::Cancelled,
            result = &mut work => return (Some(result), None),
            () = self.restart.notified() => CutOff::Restarted,
            () = clock.sleep(time_limit.unwrap_or_default()), if time_limit.is_some() => CutOff::TimedOut,
        };
        cancel.cancel();
        (tokio::time::timeout(self.executor.grace(), work).await.ok(), Some(cut_off))
    }
}

impl Executor {
    /// A rehearsal does not even ask whether a worktree could be made.
    pub fn needs_tree(&self, call: &Call) -> bool {
        call.shared.tree != Tree::None && !self.execution.is_rehearsal()
    }

    /// The outcome of a call that needs no executor, because it is refused or its agent need not wait.
    pub fn outcome_at_once(&self, call: &Call) -> Option<Outcome> {
        let shared = &call.shared;
        if let Some(cause) = &shared.refusal {
            return Some(Reply::SchemaUnmet { cause: cause.clone(), raw: String::new() }.into());
        }
        let is_plain = shared.is_agent && shared.retries() == 0 && !shared.is_node();
        (is_plain && !self.needs_tree(call)).then(|| self.agent.answer_at_once(&call.request)).flatten()
    }

    fn grace(&self) -> Duration {
        match self.execution {
            // A worker hears of it only with its next heartbeat, and then has edits to send back.
            Execution::Workers(_) => Duration::from_secs(10),
            _ => Duration::from_secs(2),
        }
    }

    /// What `--answers` gives for a command or a question. A string that begins with `error:` is the cause of a failure.
    fn fixed_answer(&self, call: &Call) -> Option<Result<serde_json::Value, String>> {
        let name = call.request.label.as_deref().unwrap_or(&call.request.prompt);
        let value: serde_json::Value = serde_json::from_str(self.agent.fixed_answer(name)?).ok()?;
        let cause = value.as_str().and_then(|text| text.strip_prefix("error:"));
        Some(cause.map(|cause| cause.trim_start().to_owned()).map_or(Ok(value), Err))
    }
}

impl Attempt {
    fn failure_code(&self) -> Option<FailureCode> {
        match self.outcome.reply {
            Reply::SchemaUnmet { .. } => Some(FailureCode::OutputInvalid),
            Reply::Failed(_) if self.cut_off == Some(CutOff::TimedOut) => Some(FailureCode::Timeout),
            Reply::Failed(_) => Some(FailureCode::ExitNonzero),
            _ => None,
        }
    }
}

/// A node's failure begins with its code.
fn name_the_failure(attempt: &mut Attempt) {
    if let Some(code) = attempt.failure_code()
        && let Reply::Failed(cause) | Reply::SchemaUnmet { cause, .. } = &mut attempt.outcome.reply
    {
        *cause = format!("{}: {cause}", code.as_str());
    }
}

/// The outcome of a step that a person stopped.
pub fn stopped(call: &Call) -> Outcome {
    Outcome::failed_by(FailureKind::CutOff, format_args!("{} was stopped by the user", call.request.name()))
}
