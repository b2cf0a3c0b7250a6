//! The row of each call, and how events change it.

use serde::Serialize;

use super::{RunState, shortened};
use crate::agent::Usage;
use crate::run::event::{Event, StepKind};

const KEPT_WAITS: usize = 100;

/// One call of `agent`, `shell` or `ask`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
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
    /// What kind of call it is.
    pub kind: StepKind,
    /// The line of the script that made it, or 0.
    pub line: u32,
    /// When the script made it.
    pub queued_ms: u64,
    /// When each of its first 100 waits began and ended.
    pub waits: Vec<(u64, u64)>,
    /// The first model that it used.
    pub model: Option<String>,
    /// How much of an earlier run's work it took over.
    pub reuse: Reuse,
    /// In a resumed run, why no recorded answer served.
    pub not_replayed: Option<String>,
    /// What a replayed answer cost when it was paid for.
    pub saved: Usage,
    /// That of a command.
    pub exit_code: Option<i32>,
    /// That of its worktree.
    pub branch: Option<String>,
    /// How often a person has had it start again.
    pub restarts: u32,
    /// Whether it failed because a person stopped it.
    pub was_stopped: bool,
    /// What [`RunState::revision`] was when this row last changed.
    #[serde(skip)]
    pub revision: u64,
}

/// How much of an earlier run's work a call took over.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reuse {
    /// None.
    #[default]
    Fresh,
    /// Its answer.
    Replayed,
    /// The turns that it had taken when it was cut off.
    Continued,
}

/// Where a call stands.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum AgentStatus {
    /// It waits for its turn.
    #[default]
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

impl AgentRow {
    /// How long it has worked, or did work, when the run is `elapsed_ms` old.
    pub fn took_ms(&self, elapsed_ms: u64) -> u64 {
        match self.status {
            AgentStatus::Queued => 0,
            AgentStatus::Running => elapsed_ms.saturating_sub(self.started_ms),
            _ => self.ended_ms.saturating_sub(self.started_ms),
        }
    }

    fn end_wait(&mut self, ms: u64) {
        if let Some(until) = self.waiting_until_ms.take()
            && let Some((began, ended)) = self.waits.last_mut().filter(|(_, ended)| *ended == until)
        {
            *ended = if began == ended { ms } else { until.min(ms) };
        }
    }
}

impl RunState {
    /// The row of the call with this number.
    pub fn agent(&self, agent: usize) -> Option<&AgentRow> {
        self.index_of(agent).map(|index| &self.agents[index])
    }

    /// The agents in flight, found without a walk over the others.
    pub fn running(&self) -> impl Iterator<Item = &AgentRow> {
        self.running.iter().map(|&index| &self.agents[index])
    }

    /// None if the event is about no row that there is.
    pub(super) fn apply_to_rows(&mut self, ms: u64, event: &Event<'_>) -> Option<()> {
        let line_of = |text: &str| shortened(text).to_owned();
        match event {
            &Event::AgentQueued { agent, kind, ref path, line, ref label, ref phase } => {
                let (path, label, phase) = (path.to_string(), line_of(label), phase.as_deref().map(line_of));
                self.add_row(AgentRow {
                    agent,
                    kind,
                    path,
                    line,
                    label,
                    phase,
                    queued_ms: ms,
                    ..AgentRow::default()
                });
            }
            Event::AgentStarted { agent, not_replayed, goes_on, .. } => {
                let row = self.set_status(*agent, AgentStatus::Running, ms)?;
                row.not_replayed = not_replayed.as_deref().map(line_of);
                row.reuse = if *goes_on { Reuse::Continued } else { Reuse::Fresh };
            }
            Event::AgentRestarted { agent } => self.row(*agent)?.restarts += 1,
            Event::AgentInWorktree { agent, branch } => self.row(*agent)?.branch = Some(line_of(branch)),
            Event::AgentModel { agent, model } => {
                self.row(*agent)?.model.get_or_insert_with(|| line_of(model));
                self.models.switch(*agent, shortened(model));
            }
            Event::AgentActivity { agent, text } => {
                let row = self.row(*agent)?;
                row.end_wait(ms);
                row.detail = Some(line_of(text));
            }
            Event::AgentWaiting { agent, delay_ms, cause } => {
                let (row, until) = (self.row(*agent)?, ms.saturating_add(*delay_ms));
                row.end_wait(ms);
                (row.detail, row.waiting_until_ms) = (Some(line_of(cause)), Some(until));
                if row.waits.len() < KEPT_WAITS {
                    row.waits.push((ms, until));
                }
            }
            Event::AgentWaitOver { agent } => {
                let row = self.row(*agent)?;
                row.end_wait(ms);
                row.detail = None;
            }
            Event::AgentUsage { agent, usage } => {
                self.models.add(*agent, *usage);
                self.row(*agent)?.usage += *usage;
            }
            Event::AgentFinished { agent, exit_code, .. } => {
                self.set_status(*agent, AgentStatus::Done, ms)?.exit_code = *exit_code;
            }
            Event::AgentReplayed { agent, exit_code, saved, .. } => {
                let row = self.set_status(*agent, AgentStatus::Replayed, ms)?;
                (row.reuse, row.exit_code, row.saved) = (Reuse::Replayed, *exit_code, *saved);
            }
            Event::AgentFailed { agent, cause, stopped, .. } => {
                let row = self.set_status(*agent, AgentStatus::Failed, ms)?;
                (row.detail, row.was_stopped) = (Some(line_of(cause)), *stopped);
            }
            Event::AgentCancelled { agent, .. } => {
                self.set_status(*agent, AgentStatus::Cancelled, ms)?;
            }
            _ => {}
        }
        Some(())
    }

    pub(super) fn cancel_open_rows(&mut self) {
        if self.totals.queued + self.totals.running == 0 {
            return;
        }
        for index in 0..self.agents.len() {
            let AgentRow { agent, status, .. } = self.agents[index];
            if matches!(status, AgentStatus::Queued | AgentStatus::Running) {
                self.set_status(agent, AgentStatus::Cancelled, self.elapsed_ms);
            }
        }
    }

    fn index_of(&self, agent: usize) -> Option<usize> {
        match self.agents.get(agent) {
            Some(row) if row.agent == agent => Some(agent),
            _ => self.displaced.get(&agent).copied(),
        }
    }

    /// The row, for a change.
    fn row(&mut self, agent: usize) -> Option<&mut AgentRow> {
        let index = self.index_of(agent)?;
        self.agents[index].revision = self.revision;
        Some(&mut self.agents[index])
    }

    fn add_row(&mut self, row: AgentRow) {
        if self.index_of(row.agent).is_some() {
            return;
        }
        if row.agent != self.agents.len() {
            self.displaced.insert(row.agent, self.agents.len());
        }
        self.totals.queued += 1;
        self.agents.push(AgentRow { revision: self.revision, ..row });
    }

    fn set_status(&mut self, agent: usize, status: AgentStatus, ms: u64) -> Option<&mut AgentRow> {
        let index = self.index_of(agent)?;
        let row = &mut self.agents[index];
        let before = std::mem::replace(&mut row.status, status);
        *self.totals.of(before) -= 1;
        *self.totals.of(status) += 1;
        row.revision = self.revision;
        match before {
            AgentStatus::Queued => row.started_ms = ms,
            AgentStatus::Running => drop(self.running.remove(&index)),
            _ => {}
        }
        if status == AgentStatus::Running {
            self.running.insert(index);
        } else {
            row.end_wait(ms);
            (row.ended_ms, row.detail) = (ms, None);
        }
        Some(row)
    }
}
