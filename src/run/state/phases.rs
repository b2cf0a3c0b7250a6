//! The trail of a run's phases.

use serde::Serialize;

use super::RunState;

/// A loop that makes up titles must not make every later event slower.
const KEPT_PHASES: usize = 200;

/// One phase of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct PhaseRow {
    /// As the script gave it.
    pub title: String,
    /// Whether the run has reached it.
    pub status: PhaseStatus,
    /// When the run first reached it.
    pub started_ms: Option<u64>,
}

/// Whether a run has reached a phase.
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

impl RunState {
    /// The title of the phase that the script is in.
    pub fn current_phase(&self) -> Option<&str> {
        let current = self.trail.iter().find(|phase| phase.status == PhaseStatus::Current);
        current.map(|phase| phase.title.as_str())
    }

    pub(super) fn expect_phases(&mut self, titles: &[String]) {
        for title in titles.iter().take(KEPT_PHASES) {
            if self.trail.iter().all(|phase| phase.title != *title) {
                let status = PhaseStatus::Upcoming;
                self.trail.push(PhaseRow { title: title.clone(), status, started_ms: None });
            }
        }
    }

    pub(super) fn leave_phase(&mut self) {
        for phase in self.trail.iter_mut().filter(|phase| phase.status == PhaseStatus::Current) {
            phase.status = PhaseStatus::Done;
        }
    }

    pub(super) fn enter_phase(&mut self, title: &str, ms: u64) {
        self.leave_phase();
        let known = self.trail.iter().position(|phase| phase.title == title);
        let started_ms = known.and_then(|known| self.trail.remove(known).started_ms).or(Some(ms));
        if self.trail.len() >= KEPT_PHASES {
            self.trail.remove(0);
        }
        let reached = self.trail.partition_point(|phase| phase.status == PhaseStatus::Done);
        let current = PhaseRow { title: title.to_owned(), status: PhaseStatus::Current, started_ms };
        self.trail.insert(reached, current);
    }
}
