//! How any of the user's processes steers a live run.
//!
//! A request is a file in the run's part of the state folder, where confined commands cannot write.
//! The run takes it by removing it, and leaves its reply beside it.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::places::write_whole;
use super::places::{RunPaths, create_private_folder};
use super::{RunId, RunStore, Status, StoreError};
use crate::settings::CapChoices;

const REQUEST: &str = "request";
const REPLY: &str = "reply";
/// A run that has not taken a request in this time is taken to be suspended.
const PATIENCE: Duration = Duration::from_secs(4);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum Control {
    /// Starts no more requests. Those in flight finish.
    Pause,
    /// Ends a pause, and changes these caps. A run that is not paused takes the caps alone.
    Continue(CapChoices),
    /// `agent` is a label, a path or a number. The script sees a failure.
    Stop {
        agent: String,
    },
    /// Cuts a running agent off, and starts it afresh.
    Restart {
        agent: String,
    },
    /// Approves or rejects. `number` is that of the question that was shown; None means the open one.
    Decide {
        number: Option<u32>,
        approved: bool,
    },
    /// Grants a request for permission, and its like until the run ends.
    AllowForRun {
        number: u32,
    },
    /// Answers a script's `ask`.
    Answer {
        number: Option<u32>,
        text: String,
    },
    Cancel,
}

/// When a request has its effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Taken {
    Now,
    /// The run's process is suspended. Only [`Control::Cancel`] is left waiting for it.
    WhenContinued,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum ControlError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("run {0} is not running: it is {1}")]
    NotRunning(RunId, Status),
    #[error(
        "run {0} did not take the request: its process is suspended (`fg` continues it), or it uses another state folder"
    )]
    NotTaken(RunId),
    #[error("run {0} {1}")]
    Declined(RunId, Declined),
}

/// Why a live run did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Declined {
    #[error("has no running or queued agent {0:?}; `kinflow runs show` lists them")]
    NoSuchAgent(String),
    #[error("has several agents called {name:?}; give the path of one: {}", paths.join(", "))]
    SeveralAgents { name: String, paths: Vec<String> },
    #[error("has not started {0:?} yet")]
    AgentNotStarted(String),
    #[error("cannot restart {0:?}, which is a question; answer it or stop it")]
    IsQuestion(String),
    #[error("has not started yet: it waits for approval")]
    NotStarted,
    #[error("is ending")]
    Ending,
    #[error("is not waiting for approval or an answer")]
    NoQuestion,
    #[error("already has a decision on that question, and the first one stands")]
    AlreadyDecided,
    #[error("is waiting for an answer; give it with `kinflow runs answer`")]
    NeedsAnswer,
    #[error("is waiting for approval; use `kinflow runs approve` or `kinflow runs reject`")]
    NeedsDecision,
    #[error("cannot take that answer: {0}")]
    NotAChoice(String),
    #[error("is still at its cap; give a higher {0}")]
    StillAtCap(String),
    #[error("cannot keep to --max-cost, since it has used a model with no known price")]
    NoPrice,
    #[error("cannot change {0} while it runs")]
    FixedCap(String),
}

impl RunStore {
    /// Returns once the run has taken the request, whichever process it is in.
    pub async fn control(&self, id: &RunId, control: Control) -> Result<Taken, ControlError> {
        self.send_control(id, control)?.taken().await
    }

    /// The first half of [`Self::control`], which does not wait.
    pub fn send_control(&self, id: &RunId, control: Control) -> Result<SentControl, ControlError> {
        if !self.is_alive(id) {
            return Err(self.not_running(id));
        }
        let is_cancel = control == Control::Cancel;
        // A run that has no state folder can be cancelled too.
        let request = if is_cancel {
            self.places.cancel_request(id)
        } else {
            let folder = requests_folder(&self.places, id).map_err(StoreError::at(Path::new("~")))?;
            create_private_folder(&folder).map_err(StoreError::at(&folder))?;
            // Ids sort by age, so requests are taken in the order that they were made.
            folder.join(RunId::generate().as_str()).with_extension(REQUEST)
        };
        write_whole(&request, &control).map_err(StoreError::at(&request))?;
        Ok(SentControl { store: self.clone(), id: id.clone(), request, is_cancel })
    }

    fn not_running(&self, id: &RunId) -> ControlError {
        self.summary(id).map_or_else(Into::into, |run| ControlError::NotRunning(id.clone(), run.status))
    }
}

/// A request that the run has yet to take.
pub struct SentControl {
    store: RunStore,
    id: RunId,
    request: PathBuf,
    is_cancel: bool,
}

impl SentControl {
    pub async fn taken(self) -> Result<Taken, ControlError> {
        let (began, reply) = (Instant::now(), self.request.with_extension(REPLY));
        loop {
            // Read first, so that the reply of a run that has just ended is still seen.
            let is_alive = self.store.is_alive(&self.id);
            if self.is_cancel && !(is_alive && self.request.exists()) {
                let _ = std::fs::remove_file(&self.request);
                return Ok(Taken::Now);
            }
            if let Some(reply) = take_file::<Result<(), Declined>>(&reply) {
                return reply.map(|()| Taken::Now).map_err(|why| ControlError::Declined(self.id, why));
            }
            let is_late = began.elapsed() > PATIENCE;
            if is_late && self.is_cancel {
                return Ok(Taken::WhenContinued);
            }
            if is_late || !is_alive {
                // Withdrawn, so that it cannot surprise anyone later. If it is gone, the run has it.
                let is_withdrawn = std::fs::remove_file(&self.request).is_ok();
                if !is_alive {
                    return Err(self.store.not_running(&self.id));
                } else if is_withdrawn || began.elapsed() > 2 * PATIENCE {
                    return Err(ControlError::NotTaken(self.id));
                }
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

/// The run's end of the controls, but for [`Control::Cancel`], which its watch looks for.
pub(super) struct Inbox {
    /// None where nobody can steer the run.
    folder: Option<PathBuf>,
}

/// Where the reply to a request goes.
pub(super) struct ReplyTo(PathBuf);

impl Inbox {
    pub fn of(places: &RunPaths, id: &RunId) -> Self {
        Self { folder: requests_folder(places, id).ok() }
    }

    pub fn closed() -> Self {
        Self { folder: None }
    }

    /// The oldest request.
    pub fn take(&self) -> Option<(Control, ReplyTo)> {
        let files = std::fs::read_dir(self.folder.as_ref()?).ok()?.flatten().map(|file| file.path());
        let request = files.filter(|path| path.extension() == Some(REQUEST.as_ref())).min()?;
        Some((take_file(&request)?, ReplyTo(request.with_extension(REPLY))))
    }
}

impl ReplyTo {
    pub fn send(self, reply: &Result<(), Declined>) {
        // Without a reply the sender gives up by itself.
        let _ = write_whole(&self.0, reply);
    }
}

fn requests_folder(places: &RunPaths, id: &RunId) -> io::Result<PathBuf> {
    Ok(places.trusted(id)?.join("controls"))
}

/// Of several who try, only one gets it.
fn take_file<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    let bytes = std::fs::read(path).ok()?;
    std::fs::remove_file(path).ok()?;
    serde_json::from_slice(&bytes).ok()
}
