//! The ways that a run ends, and what each tells the user.

use std::path::PathBuf;

use super::budget::Cap;
use super::{AgentCounts, Outcome, ResumeAdvice};
use super::{Caps, Status, StoreError};
use crate::exec::Stop;

#[derive(Debug)]
pub enum Ending {
    Returned(String),
    /// The traceback and the exception.
    Raised(String),
    Rejected(String),
    /// A fault that no retry can mend.
    Fatal(String),
    /// A resume would stop in the same way. The message says how to go on.
    CannotResume(String),
    WorkspaceMoved(PathBuf),
    Cancelled,
    Cap(Cap),
}

/// What the last message of a run is made from.
pub struct EndOfRun<'a> {
    pub caps: Caps,
    /// With the cap that ended the run raised.
    pub raised_caps: Caps,
    /// Whether any step has started or replayed. Otherwise a resume would save nothing.
    pub has_work: bool,
    /// Where script code was interrupted.
    pub stop: Option<&'a Stop>,
}

impl Ending {
    /// What the requests in flight cost would be lost if they were cut off.
    pub fn lets_steps_finish(&self) -> bool {
        matches!(self, Self::Cap(Cap::Agents | Cap::Tokens | Cap::Cost) | Self::WorkspaceMoved(_))
    }

    /// Gives the outcome its status, its result or error, and its advice.
    pub fn conclude(self, outcome: &mut Outcome, has_called_fail: bool, end: &EndOfRun<'_>) {
        let status = match &self {
            Self::Returned(_) if has_called_fail => Status::Failed,
            Self::Returned(_) if outcome.failures.is_empty() => Status::Done,
            Self::Returned(_) => Status::Partial,
            Self::Rejected(_) => Status::Rejected,
            Self::Cancelled => Status::Cancelled,
            _ => Status::Error,
        };
        outcome.status = status;
        outcome.resume = self.resume_advice(outcome, end);
        let traceback = end.stop.map_or("", |stop| &stop.traceback);
        outcome.error = Some(match self {
            Self::Returned(result) => return outcome.result = Some(result),
            Self::Raised(error) | Self::CannotResume(error) | Self::Rejected(error) => error,
            Self::Cancelled => "the run was cancelled".into(),
            Self::Fatal(message) => format!("{traceback}{message}"),
            Self::WorkspaceMoved(path) => format!(
                "{traceback}the run stopped, since its workspace {} was moved or removed; if it was moved, go on from its new place",
                path.display()
            ),
            Self::Cap(cap) => format!("{traceback}{}", cap_message(cap, end)),
        });
    }

    /// A resume is offered only where it can end otherwise than this run did.
    fn resume_advice(&self, outcome: &Outcome, end: &EndOfRun<'_>) -> Option<ResumeAdvice> {
        let id = outcome.run_id.as_deref()?;
        let (plain, AgentCounts { live, replayed, failed }) = (ResumeAdvice::new(id, None), outcome.agents);
        match self {
            Self::Rejected(_) | Self::CannotResume(_) => None,
            Self::Cancelled | Self::Fatal(_) | Self::WorkspaceMoved(_) => end.has_work.then_some(plain),
            Self::Cap(cap) => {
                let flag = format!("{} {}", cap.flag(), cap.value(&end.raised_caps));
                end.has_work.then(|| ResumeAdvice::new(id, Some(flag)))
            }
            Self::Returned(_) | Self::Raised(_) if failed > 0 => Some(plain),
            Self::Returned(_) if outcome.status != Status::Partial => None,
            Self::Returned(_) | Self::Raised(_) => {
                (live + replayed > 0).then_some(ResumeAdvice { needs_mending: true, ..plain })
            }
        }
    }
}

fn cap_message(cap: Cap, end: &EndOfRun<'_>) -> String {
    let at_line = end.stop.map(|stop| format!(" at line {}", stop.line)).unwrap_or_default();
    let (amount, flag) = (cap.amount(&end.caps), cap.flag());
    match cap {
        Cap::Agents => format!("the run needs more than its cap of {amount}; raise {flag}"),
        Cap::Tokens | Cap::Cost => format!("the run reached its cap of {amount}; raise {flag}"),
        Cap::Time => format!("the run reached its time limit of {amount}{at_line}; raise {flag}"),
        Cap::Stall => format!(
            "the script stalled{at_line}: it ran for {amount} without waiting for an agent; \
             look for an endless loop, or raise {flag}"
        ),
        Cap::Memory => {
            format!("the script needs more than {amount} of memory{at_line}; keep less data, or raise {flag}")
        }
    }
}

impl From<StoreError> for Ending {
    fn from(error: StoreError) -> Self {
        Self::Fatal(format!("the run stopped, since its results could not be kept: {error}"))
    }
}
