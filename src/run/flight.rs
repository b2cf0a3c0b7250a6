//! One live call from its dispatch to its outcome: attempts, its time limit, and its reports.

use std::borrow::Cow;
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::FutureExt;
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use super::call::Call;
use super::package::Nodes;
use super::{Caps, Event, Kept, KeptWorktree, Lease, Worktrees};
use crate::agent::tools::{ToolSettings, Workspace};
use crate::agent::{
    Agent, Allowance, Assignment, Control, Message, Outcome, Progress, Reply, Request, Supervisor, Usage,
};
use crate::exec::MAX_PROSE_BYTES;

/// How long a cancelled agent has to stop its processes and say what it touched.
pub const GRACE: Duration = Duration::from_secs(2);
/// A worker hears of it only with its next heartbeat, and then has edits to send back.
const WORKERS_GRACE: Duration = Duration::from_secs(10);

/// What all the flights of a run share.
pub struct Fleet {
    pub agent: Arc<dyn Agent>,
    pub workspace: Arc<Workspace>,
    pub worktrees: Worktrees,
    /// False where answers are made up, and nothing is edited.
    pub is_real: bool,
    /// True in a plan's run, which does not even ask whether a worktree could be made.
    pub is_rehearsal: bool,
    /// The agent sends its calls to other machines.
    pub has_workers: bool,
    /// In the run of a package.
    pub nodes: Option<Nodes>,
    pub settings: Arc<ToolSettings>,
    pub cancel: CancellationToken,
    pub budget: Arc<Budget>,
    pub reports: UnboundedSender<Report>,
}

/// What a run has spent, subagents included.
pub struct Budget {
    caps: Caps,
    agents: AtomicU64,
    tokens: AtomicU64,
}

#[derive(Clone, Copy)]
pub enum Exhausted {
    Agents,
    Tokens,
}

pub enum Report {
    Event(Event<'static>),
    Message(usize, Message),
    Exhausted(Exhausted),
}

pub type Landing = super::call::FinishedCall;

impl Budget {
    pub fn new(caps: Caps) -> Self {
        Self { caps, agents: AtomicU64::new(0), tokens: AtomicU64::new(0) }
    }

    /// Counts one more agent, unless a cap forbids it.
    pub fn admit(&self) -> Result<(), Exhausted> {
        if self.has_no_tokens() {
            return Err(Exhausted::Tokens);
        }
        let below_cap = |agents: u64| (agents < self.caps.max_agents).then_some(agents + 1);
        self.agents.fetch_update(Relaxed, Relaxed, below_cap).map(drop).map_err(|_| Exhausted::Agents)
    }

    pub fn spend(&self, usage: Usage) -> Result<(), Exhausted> {
        let spent = self.tokens.fetch_add(usage.total(), Relaxed).saturating_add(usage.total());
        if self.caps.max_tokens.is_some_and(|cap| spent > cap) { Err(Exhausted::Tokens) } else { Ok(()) }
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            agents: self.caps.max_agents.saturating_sub(self.agents.load(Relaxed)),
            tokens: self.caps.max_tokens.map(|cap| cap.saturating_sub(self.tokens.load(Relaxed))),
        }
    }

    fn has_no_tokens(&self) -> bool {
        self.caps.max_tokens.is_some_and(|cap| self.tokens.load(Relaxed) >= cap)
    }
}

impl Fleet {
    pub async fn fly(&self, mut call: Call, assignment: Option<Box<Assignment>>, started_ms: u64) -> Landing {
        let reporter = Arc::new(Reporter {
            agent: call.id.0,
            assignment,
            reports: self.reports.clone(),
            budget: self.budget.clone(),
            reported: Mutex::default(),
            has_transcript: AtomicBool::new(false),
            was_held_back: AtomicBool::new(false),
        });
        let mut note = None;
        let outcome = if let Some((nodes, node)) = self.nodes.as_ref().zip(call.shared.options.node) {
            // Boxed, so that a script's flights do not carry the room for it.
            Box::pin(nodes.run(node, &call.request, self, &reporter)).await
        } else if self.isolates(&call) {
            self.work_in_isolation(&mut call, &reporter, &mut note).await
        } else {
            self.work(&mut call, &self.workspace, &reporter).await
        };
        let (has_transcript, was_held_back) =
            (reporter.has_transcript.load(Relaxed), reporter.was_held_back.load(Relaxed));
        Landing { call, outcome, started_ms, has_transcript, was_held_back, note }
    }

    pub fn isolates(&self, call: &Call) -> bool {
        call.shared.options.isolated && !self.is_rehearsal
    }

    async fn work_in_isolation(
        &self,
        call: &mut Call,
        reporter: &Arc<Reporter>,
        note: &mut Option<String>,
    ) -> Outcome {
        if self.cancel.is_cancelled() {
            return Reply::Cancelled.into();
        }
        let lease = match self
            .enter_worktree(call.shared.options.worktree.as_deref(), call.label(), reporter)
            .await
        {
            Ok(lease) => lease,
            Err(cause) => return Outcome::failed(cause),
        };
        let outcome = self.work(call, &lease.workspace, reporter).await;
        *note = self.leave_worktree(lease, reporter).await;
        outcome
    }

    pub async fn enter_worktree(
        &self,
        name: Option<&str>,
        label: &str,
        reporter: &Reporter,
    ) -> Result<Lease, String> {
        let mut lease = if self.is_real {
            self.worktrees.enter(name, label).await?
        } else {
            self.worktrees.rehearse().await?
        };
        lease
            .notes
            .drain(..)
            .for_each(|note| reporter.send(Report::Event(Event::Log { message: note.into() })));
        Ok(lease)
    }

    /// Says where the work is kept, if there is any.
    pub async fn leave_worktree(&self, lease: Lease, reporter: &Reporter) -> Option<String> {
        let Kept { worktree, is_news } = self.worktrees.leave(lease).await?;
        let note = worktree.note();
        if is_news {
            kept_events(worktree).into_iter().for_each(|event| reporter.send(Report::Event(event)));
        }
        Some(note)
    }

    pub fn may_try_again(&self) -> bool {
        !self.cancel.is_cancelled() && !self.budget.has_no_tokens()
    }

    async fn work(&self, call: &mut Call, workspace: &Arc<Workspace>, reporter: &Arc<Reporter>) -> Outcome {
        let retries = call.shared.options.retries;
        let mut outcome = self.attempt(&call.request, workspace, reporter).await;
        while let Some(cause) = cause_of(&outcome.reply)
            && call.request.attempt < retries
            && self.may_try_again()
        {
            call.request.attempt += 1;
            let text = format!("retry {} of {retries}: {cause}", call.request.attempt).into();
            reporter.send(Report::Event(Event::AgentActivity { agent: call.id.0, text }));
            // An agent that fails at once must not keep the engine from its clock.
            tokio::task::yield_now().await;
            let earlier =
                std::mem::replace(&mut outcome, self.attempt(&call.request, workspace, reporter).await);
            outcome.usage += earlier.usage;
            outcome.footprint.merge(earlier.footprint);
        }
        outcome
    }

    async fn attempt(
        &self,
        request: &Request,
        workspace: &Arc<Workspace>,
        reporter: &Arc<Reporter>,
    ) -> Outcome {
        self.attempt_with(request, workspace, &self.settings, reporter).await.0
    }

    /// With the outcome, whether the time limit ended it.
    pub async fn attempt_with(
        &self,
        request: &Request,
        workspace: &Arc<Workspace>,
        settings: &Arc<ToolSettings>,
        reporter: &Arc<Reporter>,
    ) -> (Outcome, bool) {
        let control =
            Control::new(self.cancel.child_token(), workspace.clone(), settings.clone(), reporter.clone());
        let running = AssertUnwindSafe(async { self.agent.run(request, &control).await }).catch_unwind();
        let crashed = |_| Outcome::failed(format_args!("subagent {} crashed", request.name()));
        let mut running = pin!(running.map(|ended| ended.unwrap_or_else(crashed)));
        let is_local = !self.has_workers;
        let time_limit = async {
            match request.setup.timeout.filter(|_| is_local) {
                Some(limit) => self.settings.gate.sleep_excluding_waits(limit).await,
                None => std::future::pending().await,
            }
        };
        let ended = tokio::select! {
            biased;
            () = control.cancel.cancelled() => None,
            outcome = &mut running => Some(outcome),
            () = time_limit => None,
        };
        let mut outcome = match ended {
            Some(outcome) => outcome,
            None => {
                control.cancel.cancel();
                let grace = if is_local { GRACE } else { WORKERS_GRACE };
                tokio::time::timeout(grace, running).await.unwrap_or_else(|_| Reply::Cancelled.into())
            }
        };
        let is_cut_off = outcome.reply == Reply::Cancelled && !self.cancel.is_cancelled();
        let timed_out = is_cut_off && control.cancel.is_cancelled();
        if is_cut_off {
            let cause = match request.setup.timeout.filter(|_| timed_out) {
                Some(limit) => {
                    format!("timed out after {} s; raise its `timeout` option", limit.as_secs_f64())
                }
                None => "was killed before finishing".to_owned(),
            };
            outcome.reply = Reply::Failed(format!("error: subagent {} {cause}", request.name()));
        }
        if let Some(schema) = &request.setup.schema {
            outcome.hold_to(schema);
        }
        reporter.report_the_rest(&mut outcome);
        (outcome, timed_out)
    }
}

pub fn kept_events(worktree: KeptWorktree) -> [Event<'static>; 2] {
    [Event::Log { message: worktree.note().into() }, Event::WorktreeKept(Cow::Owned(worktree))]
}

/// Ends prose with a note, in such a way that the interpreter's cut of long prose spares it.
pub fn append_note(reply: &mut Reply, note: &str) {
    const CUT: &str = "\n[truncated at 32KB; the whole answer is kept with the run]";
    let (Reply::Text(text) | Reply::Failed(text)) = reply else { return };
    let note = format!("\n\n{note}");
    if text.len() + note.len() > MAX_PROSE_BYTES {
        text.truncate(text.floor_char_boundary(MAX_PROSE_BYTES.saturating_sub(note.len() + CUT.len())));
        text.push_str(CUT);
    }
    text.push_str(&note);
}

/// Why a reply is a failure, in one line.
pub fn cause_of(reply: &Reply) -> Option<&str> {
    match reply {
        Reply::Failed(text) => Some(first_line_of_failure(text)),
        Reply::SchemaUnmet { cause, .. } => Some(cause),
        _ => None,
    }
}

pub fn first_line_of_failure(text: &str) -> &str {
    text.strip_prefix("error: ").unwrap_or(text).lines().next().unwrap_or_default()
}

/// Passes one agent's progress on to the engine.
pub struct Reporter {
    agent: usize,
    assignment: Option<Box<Assignment>>,
    reports: UnboundedSender<Report>,
    budget: Arc<Budget>,
    /// The usage and the number of messages that this attempt has reported.
    reported: Mutex<(Usage, usize)>,
    has_transcript: AtomicBool,
    was_held_back: AtomicBool,
}

impl Reporter {
    pub fn send(&self, report: Report) {
        // Nobody listens once the run has ended.
        let _ = self.reports.send(report);
    }

    fn reported(&self) -> std::sync::MutexGuard<'_, (Usage, usize)> {
        crate::lock(&self.reported)
    }

    /// An agent need not report as it goes, and one that was cut off returns less than it reported.
    fn report_the_rest(&self, outcome: &mut Outcome) {
        let (usage, messages) = *self.reported();
        let rest = Usage {
            input_tokens: outcome.usage.input_tokens.saturating_sub(usage.input_tokens),
            output_tokens: outcome.usage.output_tokens.saturating_sub(usage.output_tokens),
            ..Usage::default()
        };
        self.report(Progress::Usage(rest));
        for message in std::mem::take(&mut outcome.transcript).iter().skip(messages) {
            self.report(Progress::Message(message));
        }
        outcome.usage = std::mem::take(&mut *self.reported()).0;
    }
}

impl Supervisor for Reporter {
    fn report(&self, progress: Progress<'_>) {
        let agent = self.agent;
        match progress {
            Progress::ToolCall(text) => {
                self.send(Report::Event(Event::AgentActivity { agent, text: text.to_owned().into() }))
            }
            Progress::Waiting { delay, cause } => {
                let delay_ms = delay.as_millis() as u64;
                self.send(Report::Event(Event::AgentWaiting {
                    agent,
                    delay_ms,
                    cause: cause.to_owned().into(),
                }));
            }
            Progress::Usage(usage) if usage != Usage::default() => {
                self.reported().0 += usage;
                self.send(Report::Event(Event::AgentUsage { agent, usage }));
                if let Err(exhausted) = self.budget.spend(usage) {
                    self.send(Report::Exhausted(exhausted));
                }
            }
            Progress::Message(message) => {
                self.reported().1 += 1;
                self.has_transcript.store(true, Relaxed);
                self.send(Report::Message(agent, message.clone()));
            }
            _ => {}
        }
    }

    fn assignment(&self) -> Option<&Assignment> {
        self.assignment.as_deref()
    }

    fn admit_subagent(&self) -> Result<(), String> {
        self.budget.admit().map_err(|exhausted| {
            self.was_held_back.store(true, Relaxed);
            self.send(Report::Exhausted(exhausted));
            let flag = if matches!(exhausted, Exhausted::Agents) { "--max-agents" } else { "--max-tokens" };
            format!("the run has reached its {flag} cap")
        })
    }
}
