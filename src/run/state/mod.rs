//! The fold from events to the state of a run. Every view, the outcome and a stored run come from it.

mod costs;
mod phases;
mod rows;

use std::collections::{BTreeSet, HashMap, VecDeque};

use serde::Serialize;

use self::costs::UsageByModel;
pub use self::costs::{CostRow, Costs};
pub use self::phases::{PhaseRow, PhaseStatus};
pub use self::rows::{AgentRow, AgentStatus, Reuse, Totals};
use super::{
    AgentCounts, Caps, Event, Failure, KeptWorktree, Outcome, PendingApproval, RunInfo, RunSummary, Status,
};
use crate::agent::Usage;

/// How many of the latest log lines a run keeps.
pub const KEPT_LOG_LINES: usize = 200;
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
    /// How its calls of `agent(...)` were answered.
    pub counts: AgentCounts,
    /// What its replayed answers cost when they were paid for.
    pub saved: Usage,
    /// The caps, if they were changed or read from a journal.
    pub caps: Option<Caps>,
    /// Set while it is paused.
    pub pause: Option<Pause>,
    /// What the script gave to `fail(...)`. Each is among the failures too.
    pub fail_reasons: Vec<String>,
    /// The paths of what the script published, relative to the workspace.
    pub artifacts: Vec<String>,
    /// The nodes of a package that will not run.
    pub skipped_nodes: Vec<String>,
    /// Grows with each event.
    #[serde(skip)]
    pub revision: u64,
    #[serde(skip)]
    models: UsageByModel,
    /// The rows whose index is not their number, as in a state that was read from a journal.
    #[serde(skip)]
    displaced: HashMap<usize, usize>,
    #[serde(skip)]
    running: BTreeSet<usize>,
}

/// Why a run is paused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pause {
    /// The flag of the cap that it has reached. None if a person paused it.
    pub cap: Option<String>,
}

impl RunState {
    /// Takes in the next event.
    pub fn apply(&mut self, ms: u64, event: &Event<'_>) {
        self.revision += 1;
        self.apply_to_run(ms, event);
        self.apply_to_rows(ms, event);
        if let Event::Log { message } = event {
            if self.log.len() == KEPT_LOG_LINES {
                self.log.pop_front();
            }
            self.log.push_back(shortened(message).to_owned());
        }
    }

    /// The part of [`Self::apply`] that the outcome and the summary come from. A run keeps no more
    /// than this of itself, since a row for each call would slow a wide fan-out.
    #[inline]
    pub(super) fn apply_to_run(&mut self, ms: u64, event: &Event<'_>) {
        self.elapsed_ms = self.elapsed_ms.max(ms);
        match event {
            Event::AgentQueued { .. } | Event::AgentFinished { .. } => {}
            Event::AgentStarted { kind, .. } => self.counts.live += u64::from(kind.is_agent()),
            Event::AgentReplayed { kind, saved, .. } => {
                self.counts.replayed += u64::from(kind.is_agent());
                if saved.total() > 0 {
                    self.saved += *saved;
                }
            }
            _ => self.apply_rare_event(ms, event),
        }
    }

    fn apply_rare_event(&mut self, ms: u64, event: &Event<'_>) {
        match event {
            Event::RunStarted(info) => {
                self.info = info.as_ref().clone();
                self.expect_phases(&info.phases);
            }
            Event::Phase { title } => self.enter_phase(shortened(title), ms),
            Event::Notice { message } => self.notices.push(message.to_string()),
            Event::AgentUsage { usage, .. } => self.usage += *usage,
            Event::AgentFailed { kind, path, label, cause, .. } => {
                self.counts.failed += u64::from(kind.is_agent());
                let (path, label, cause) = (path.to_string(), label.to_string(), cause.to_string());
                self.failures.push(Failure { path, label, cause });
            }
            Event::BranchDropped { failure, .. } | Event::WorkIncomplete(failure) => {
                self.failures.push(failure.as_ref().clone());
            }
            Event::ScriptFailed { reason } => {
                self.fail_reasons.push(reason.to_string());
                self.failures.push(Failure {
                    path: "fail".into(),
                    label: "fail".into(),
                    cause: reason.to_string(),
                });
            }
            Event::Published { path } => self.artifacts.push(path.to_string()),
            Event::NodeSkipped { node } => self.skipped_nodes.push(node.to_string()),
            Event::WorktreeKept(worktree) => self.worktrees.push(worktree.as_ref().clone()),
            Event::CapsChanged { caps } => self.caps = Some(*caps),
            Event::Paused { cap } => {
                self.wait_on(|state| state.pause = Some(Pause { cap: cap.as_deref().map(String::from) }))
            }
            Event::Continued => self.wait_on(|state| state.pause = None),
            Event::ApprovalRequested(approval) => {
                self.wait_on(|state| state.approval = Some(approval.as_ref().clone()))
            }
            Event::ApprovalDecided { .. } => self.wait_on(|state| state.approval = None),
            Event::RunEnded(outcome) => {
                self.end(outcome.status);
                // A journal keeps only the latest of many dropped branches.
                self.failures.clone_from(&outcome.failures);
                self.counts = outcome.agents;
                self.outcome = Some(outcome.as_ref().clone());
            }
            _ => {}
        }
    }

    /// Changes what the run waits on, and its status with that.
    fn wait_on(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        self.status = match (&self.pause, &self.approval) {
            (Some(_), _) => Status::Paused,
            (None, Some(_)) => Status::Waiting,
            (None, None) => Status::Running,
        };
    }

    /// Closes whatever is still open.
    pub(super) fn end(&mut self, status: Status) {
        self.revision += 1;
        (self.status, self.approval, self.pause) = (status, None, None);
        if matches!(status, Status::Done | Status::Partial | Status::Failed) {
            self.leave_phase();
        }
        self.cancel_open_rows();
    }

    /// With neither a result nor an error.
    pub(super) fn outcome_so_far(&self) -> Outcome {
        Outcome {
            run_id: Some(self.info.run_id.clone()),
            status: self.status,
            result: None,
            error: None,
            resume: None,
            agents: self.counts,
            failures: self.failures.clone(),
            worktrees: self.worktrees.clone(),
            notices: self.notices.clone(),
            artifacts: self.artifacts.clone(),
            usage: with_cost(self.usage),
        }
    }

    /// The run's row in a list.
    pub(crate) fn summary(&self) -> RunSummary {
        let reached = || self.trail.iter().filter(|phase| phase.status != PhaseStatus::Upcoming);
        RunSummary {
            info: self.info.clone(),
            status: self.status,
            elapsed_ms: self.elapsed_ms,
            phase: reached().next_back().map(|phase| phase.title.clone()),
            phases_reached: reached().count(),
            agents: self.counts,
            in_flight: self.totals.running,
            usage: with_cost(self.usage),
            saved: with_cost(self.saved),
        }
    }
}

/// No tokens cost nothing, which is not the same as an unknown price.
fn with_cost(usage: Usage) -> Usage {
    Usage { cost_usd: usage.cost(), ..usage }
}

/// The start of a text that a view shows as one line.
pub(super) fn shortened(text: &str) -> &str {
    &text[..text.floor_char_boundary(LONGEST_LINE)]
}
