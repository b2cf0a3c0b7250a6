//! The ways that a run ends, and what each tells the user.

use std::path::PathBuf;

use super::budget::Cap;
use super::{Caps, RunId, Status, StoreError};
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
    pub id: &'a RunId,
    pub caps: Caps,
    /// With the cap that ended the run raised.
    pub raised_caps: Caps,
    /// Whether any step has started or replayed. Otherwise a resume would save nothing.
    pub has_work: bool,
    /// Where script code was interrupted.
    pub stop: Option<&'a Stop>,
}

/// How to go on from a run without paying again for its answers.
pub fn resume_hint(run_id: &str) -> String {
    hint_with_flags(run_id, "")
}

fn hint_with_flags(run_id: &str, flags: &str) -> String {
    format!(
        "To resume: `kinflow runs resume {run_id}{flags}`, or the same command with `--resume {run_id}{flags}`."
    )
}

impl Ending {
    /// What the requests in flight cost would be lost if they were cut off.
    pub fn lets_steps_finish(&self) -> bool {
        matches!(self, Self::Cap(Cap::Agents | Cap::Tokens | Cap::Cost))
    }

    /// The status, and the result or the error.
    pub fn conclude(self, end: &EndOfRun<'_>) -> (Status, Result<String, String>) {
        let (status, message, flags) = match self {
            Self::Returned(result) => return (Status::Done, Ok(result)),
            Self::Raised(error) | Self::CannotResume(error) => return (Status::Error, Err(error)),
            Self::Rejected(error) => return (Status::Rejected, Err(error)),
            Self::Cancelled => (Status::Cancelled, "the run was cancelled".into(), String::new()),
            Self::Fatal(message) => (Status::Error, message, String::new()),
            Self::WorkspaceMoved(path) => {
                let message = format!(
                    "the run stopped, since its workspace {} was moved or removed; if it was moved, go on from its new place",
                    path.display()
                );
                (Status::Error, message, String::new())
            }
            Self::Cap(cap) => {
                let flags = format!(" {} {}", cap.flag(), cap.value(&end.raised_caps));
                (Status::Error, cap_message(cap, end), flags)
            }
        };
        let traceback = end.stop.filter(|_| status == Status::Error).map_or("", |stop| &stop.traceback);
        let mut error = format!("{traceback}{message}");
        if end.has_work {
            error = format!("{error}\n{}", hint_with_flags(end.id.as_str(), &flags));
        }
        (status, Err(error))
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
