//! The ways that a run ends, and what each tells the user.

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
    Cancelled,
    TimedOut,
    Stalled,
    OutOfMemory,
    TooManyAgents,
    TooManyTokens,
}

/// How to go on from a run without paying again for its answers.
pub fn resume_hint(run_id: &str) -> String {
    format!("To resume: `kinflow runs resume {run_id}`, or the same command with `--resume {run_id}`.")
}

impl Ending {
    /// What these agents cost so far would be lost if they were cut off.
    pub fn lets_agents_finish(&self) -> bool {
        matches!(self, Self::TooManyAgents | Self::TooManyTokens)
    }

    /// The status, and the result or the error. `stop` says where script code was interrupted.
    pub fn conclude(self, id: &RunId, caps: &Caps, stop: Option<&Stop>) -> (Status, Result<String, String>) {
        let at_line = stop.map(|stop| format!(" at line {}", stop.line)).unwrap_or_default();
        let hint = resume_hint(id.as_str());
        let message = match self {
            Self::Returned(result) => return (Status::Done, Ok(result)),
            Self::Raised(error) => return (Status::Error, Err(error)),
            Self::Rejected(error) => return (Status::Rejected, Err(error)),
            Self::Cancelled => return (Status::Cancelled, Err(format!("the run was cancelled\n{hint}"))),
            Self::Fatal(message) => message,
            Self::TimedOut => {
                format!(
                    "the run reached its time limit of {} s{at_line}; raise --timeout",
                    caps.timeout.as_secs_f64()
                )
            }
            Self::Stalled => format!(
                "the script stalled{at_line}: it ran for {} s without waiting for an agent; \
                 look for an endless loop, or raise --stall",
                caps.stall.as_secs_f64()
            ),
            Self::OutOfMemory => format!(
                "the script needs more than {} MiB of memory{at_line}; keep less data, or raise --max-memory",
                caps.max_memory_mib
            ),
            Self::TooManyAgents => {
                format!("the run needs more than its cap of {} agents; raise --max-agents", caps.max_agents)
            }
            Self::TooManyTokens => {
                format!(
                    "the run reached its cap of {} tokens; raise --max-tokens",
                    caps.max_tokens.unwrap_or(0)
                )
            }
        };
        let traceback = stop.map_or("", |stop| &stop.traceback);
        (Status::Error, Err(format!("{traceback}{message}\n{hint}")))
    }
}

impl From<StoreError> for Ending {
    fn from(error: StoreError) -> Self {
        Self::Fatal(format!("the run stopped, since its results could not be kept: {error}"))
    }
}
