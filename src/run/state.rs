//! The fold from events to the state of a run, which every view shares.

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde::Serialize;

use super::{Event, Failure, KeptWorktree, Outcome, PendingApproval, RunInfo, Status};
use crate::agent::Usage;

/// How many of the latest log lines a run keeps.
pub const KEPT_LOG_LINES: usize = 200;
/// A loop that makes up titles must not make every later event slower.
pub const KEPT_PHASES: usize = 200;
const LONGEST_LINE: usize = 4096;

/// A run as its events have described it so far. Times are milliseconds since the run started.
///
/// ```
/// use std::sync::{Arc, Mutex};
///
/// use kinflow::RunRequest;
/// use kinflow::run::RunState;
///
/// let state = Arc::new(Mutex::new(RunState::default()));
/// let shared = state.clone();
/// let request = RunRequest::default().on_event(move |ms, event| shared.lock().unwrap().apply(ms, event));
/// ```
#[derive(Clone, Debug, Default, Serialize)]
pub struct RunState {
    /// Its id and name.
    #[serde(flatten)]
    pub info: RunInfo,
    /// Where it stands.
    pub status: Status,
    /// The time of the latest event.
    pub elapsed_ms: u64,
    /// Phases that were reached, in that order, and then the upcoming ones.
    pub trail: Vec<PhaseRow>,
    /// One row for each call, in the order that the script made them.
    pub agents: Vec<AgentRow>,
    /// How many of those rows have each status.
    pub totals: Totals,
    /// The tokens spent so far.
    pub usage: Usage,
    /// The latest 200 lines that the script logged.
    pub log: VecDeque<String>,
    /// What kinflow itself had to say.
    pub notices: Vec<String>,
    /// The agents that failed and the branches that raised.
    pub failures: Vec<Failure>,
    /// Where edit agents left their work.
    pub worktrees: Vec<KeptWorktree>,
    /// The question that it waits on.
    pub approval: Option<PendingApproval>,
    /// Set once it has ended.
    pub outcome: Option<Outcome>,
    /// The rows whose index is not their number, as in a state that was read from a journal.
    #[serde(skip)]
    displaced: HashMap<usize, usize>,
    #[serde(skip)]
    running: BTreeSet<usize>,
}

/// One phase of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PhaseRow {
    /// As the script gave it.
    pub title: String,
    /// Whether the run has reached it.
    pub status: PhaseStatus,
}

/// Where a phase lies on the way of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum PhaseStatus {
    /// The run has left it.
    Done,
    /// The run is in it, or ended early in it.
    Current,
    /// The script names it, and has not reached it.
    Upcoming,
}

/// One `agent(...)` call of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct AgentRow {
    /// The number of the call.
    pub agent: usize,
    /// `opts.label`, or the start of the prompt.
    pub label: String,
    /// Where in the script's structure the call was made.
    pub path: String,
    /// The phase that it belongs to.
    pub phase: Option<String>,
    /// Where it stands.
    pub status: AgentStatus,
    /// The latest tool call, the cause of a wait, or the cause of the failure.
    pub detail: Option<String>,
    /// Set while the agent waits out a rate limit or a fault: when it will try again.
    pub waiting_until_ms: Option<u64>,
    /// When it left the queue.
    pub started_ms: u64,
    /// When it ended, or 0.
    pub ended_ms: u64,
    /// The tokens that it has spent.
    pub usage: Usage,
}

/// Where a call stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentStatus {
    /// It waits for its turn.
    Queued,
    /// The agent is at work.
    Running,
    /// The agent answered.
    Done,
    /// An earlier run's answer served.
    Replayed,
    /// The agent failed.
    Failed,
    /// The run ended first.
    Cancelled,
}

impl AgentStatus {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Replayed => "replayed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
        }
    }
}

/// How many agents have each status.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Totals {
    /// See [`AgentStatus::Queued`].
    pub queued: u64,
    /// See [`AgentStatus::Running`].
    pub running: u64,
    /// See [`AgentStatus::Done`].
    pub done: u64,
    /// See [`AgentStatus::Replayed`].
    pub replayed: u64,
    /// See [`AgentStatus::Failed`].
    pub failed: u64,
    /// See [`AgentStatus::Cancelled`].
    pub cancelled: u64,
}

impl Totals {
    fn of(&mut self, status: AgentStatus) -> &mut u64 {
        match status {
            AgentStatus::Queued => &mut self.queued,
            AgentStatus::Running => &mut self.running,
            AgentStatus::Done => &mut self.done,
            AgentStatus::Replayed => &mut self.replayed,
            AgentStatus::Failed => &mut self.failed,
            AgentStatus::Cancelled => &mut self.cancelled,
        }
    }
}

impl RunState {
    /// Takes in the next event.
    pub fn apply(&mut self, ms: u64, event: &Event<'_>) {
        self.elapsed_ms = self.elapsed_ms.max(ms);
        match event {
            Event::RunStarted(info) => {
                self.info = info.as_ref().clone();
                for title in info.phases.iter().take(KEPT_PHASES) {
                    if self.trail.iter().all(|phase| phase.title != *title) {
                        self.trail.push(PhaseRow { title: title.clone(), status: PhaseStatus::Upcoming });
                    }
                }
            }
            Event::Phase { title } => self.enter_phase(shortened(title)),
            Event::Log { message } => {
                if self.log.len() == KEPT_LOG_LINES {
                    self.log.pop_front();
                }
                self.log.push_back(shortened(message).to_owned());
            }
            Event::Notice { message } => self.notices.push(message.as_ref().to_owned()),
            Event::AgentQueued { agent, path, label, phase, .. } => {
                self.queue(*agent, path, label, phase.as_deref())
            }
            Event::AgentStarted { agent, .. } => {
                if let Some(row) = self.set_status(*agent, AgentStatus::Running) {
                    row.started_ms = ms;
                }
            }
            Event::AgentActivity { agent, text } => self.set_detail(*agent, text, None),
            Event::AgentWaiting { agent, delay_ms, cause } => {
                self.set_detail(*agent, cause, Some(ms.saturating_add(*delay_ms)));
            }
            Event::AgentUsage { agent, usage } => {
                self.usage += *usage;
                if let Some(index) = self.index_of(*agent) {
                    self.agents[index].usage += *usage;
                }
            }
            Event::AgentFinished { agent, .. } => self.close(*agent, AgentStatus::Done, ms, None),
            Event::AgentReplayed { agent, .. } => self.close(*agent, AgentStatus::Replayed, ms, None),
            Event::AgentFailed { agent, cause, .. } => {
                self.close(*agent, AgentStatus::Failed, ms, Some(cause));
                if let Some(AgentRow { path, label, .. }) = self.agent(*agent) {
                    let failure =
                        Failure { path: path.clone(), label: label.clone(), cause: cause.to_string() };
                    self.failures.push(failure);
                }
            }
            Event::BranchDropped { failure, .. } => self.failures.push(failure.as_ref().clone()),
            Event::WorktreeKept(worktree) => self.worktrees.push(worktree.as_ref().clone()),
            Event::ApprovalRequested(approval) => {
                (self.status, self.approval) = (Status::Waiting, Some(approval.as_ref().clone()));
            }
            Event::ApprovalDecided { .. } => (self.status, self.approval) = (Status::Running, None),
            Event::RunEnded(outcome) => {
                self.end(outcome.status);
                self.usage = outcome.usage;
                self.failures.clone_from(&outcome.failures);
                self.worktrees.clone_from(&outcome.worktrees);
                self.outcome = Some(outcome.as_ref().clone());
            }
        }
    }

    /// Closes whatever is still open.
    pub(super) fn end(&mut self, status: Status) {
        (self.status, self.approval) = (status, None);
        if matches!(status, Status::Done | Status::Partial) {
            self.leave_phase();
        }
        if self.totals.queued + self.totals.running > 0 {
            for index in 0..self.agents.len() {
                if let AgentRow { agent, status: AgentStatus::Queued | AgentStatus::Running, .. } =
                    self.agents[index]
                {
                    self.close(agent, AgentStatus::Cancelled, self.elapsed_ms, None);
                }
            }
        }
    }

    /// The row of the call with this number.
    pub fn agent(&self, agent: usize) -> Option<&AgentRow> {
        self.index_of(agent).map(|index| &self.agents[index])
    }

    /// The agents in flight, found without a walk over the others.
    pub fn running(&self) -> impl Iterator<Item = &AgentRow> {
        self.running.iter().map(|&index| &self.agents[index])
    }

    /// The title of the phase that the script is in.
    pub fn current_phase(&self) -> Option<&str> {
        let current = self.trail.iter().find(|phase| phase.status == PhaseStatus::Current);
        current.map(|phase| phase.title.as_str())
    }

    fn index_of(&self, agent: usize) -> Option<usize> {
        match self.agents.get(agent) {
            Some(row) if row.agent == agent => Some(agent),
            _ => self.displaced.get(&agent).copied(),
        }
    }

    fn queue(&mut self, agent: usize, path: &str, label: &str, phase: Option<&str>) {
        if self.index_of(agent).is_some() {
            return;
        }
        if agent != self.agents.len() {
            self.displaced.insert(agent, self.agents.len());
        }
        self.totals.queued += 1;
        self.agents.push(AgentRow {
            agent,
            label: shortened(label).to_owned(),
            path: path.to_owned(),
            phase: phase.map(|phase| shortened(phase).to_owned()),
            status: AgentStatus::Queued,
            detail: None,
            waiting_until_ms: None,
            started_ms: 0,
            ended_ms: 0,
            usage: Usage::default(),
        });
    }

    fn set_status(&mut self, agent: usize, status: AgentStatus) -> Option<&mut AgentRow> {
        let index = self.index_of(agent)?;
        let row = &mut self.agents[index];
        let before = std::mem::replace(&mut row.status, status);
        *self.totals.of(before) -= 1;
        *self.totals.of(status) += 1;
        match (before, status) {
            (_, AgentStatus::Running) => drop(self.running.insert(index)),
            (AgentStatus::Running, _) => drop(self.running.remove(&index)),
            _ => row.started_ms = self.elapsed_ms,
        }
        Some(row)
    }

    fn set_detail(&mut self, agent: usize, detail: &str, waiting_until_ms: Option<u64>) {
        if let Some(index) = self.index_of(agent) {
            let row = &mut self.agents[index];
            (row.detail, row.waiting_until_ms) = (Some(shortened(detail).to_owned()), waiting_until_ms);
        }
    }

    fn close(&mut self, agent: usize, status: AgentStatus, ms: u64, detail: Option<&str>) {
        if let Some(row) = self.set_status(agent, status) {
            row.detail = detail.map(|detail| shortened(detail).to_owned());
            (row.ended_ms, row.waiting_until_ms) = (ms, None);
        }
    }

    fn leave_phase(&mut self) {
        for phase in self.trail.iter_mut().filter(|phase| phase.status == PhaseStatus::Current) {
            phase.status = PhaseStatus::Done;
        }
    }

    fn enter_phase(&mut self, title: &str) {
        self.leave_phase();
        if let Some(known) = self.trail.iter().position(|phase| phase.title == title) {
            self.trail.remove(known);
        } else if self.trail.len() >= KEPT_PHASES {
            self.trail.remove(0);
        }
        let reached = self.trail.partition_point(|phase| phase.status == PhaseStatus::Done);
        self.trail.insert(reached, PhaseRow { title: title.to_owned(), status: PhaseStatus::Current });
    }
}

/// The start of a text that a view shows as one line.
pub(super) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LINE)]
}
