//! What can go wrong between a coordinator and a worker.

use std::io;
use std::path::PathBuf;

use super::payloads::LARGEST_PAYLOAD;
use crate::agent::tools::ToolError;
use crate::git::{GitError, ObjectId};

/// A `String` in here is what Temporal's client or server said.
#[derive(Debug, thiserror::Error)]
pub(crate) enum TemporalError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Json(#[from] serde_json::Error),
    #[error("{0}")]
    Tool(#[from] ToolError),
    #[error("{0}")]
    Model(String),

    #[error("cannot use Temporal at {address}: {cause}; check --temporal and the TEMPORAL_* variables")]
    Unreachable { address: String, cause: String },
    #[error("Temporal did not take a call: {0}")]
    NotTaken(String),
    #[error("Temporal lost track of subagent {name}: {cause}")]
    LostTrack { name: String, cause: String },
    #[error("the worker stopped: {0}")]
    WorkerFailed(String),
    #[error("the worker was stopped")]
    WorkerAbandoned,
    #[error("only a workflow's calls can go to workers")]
    NoAssignment,

    #[error("cannot send {0}: kinflow passes at most {most} MiB at once through Temporal", most = LARGEST_PAYLOAD >> 20)]
    TooLarge(String),
    #[error("{0}; commit and push them, or have git ignore them")]
    TooMuchUnpushed(Box<Self>),
    #[error("cannot send {what}: {cause}")]
    NotSent { what: String, cause: String },
    #[error("cannot get a large payload: {0}")]
    NotReceived(String),
    #[error("a payload arrived damaged")]
    Damaged,

    #[error("workers get a run's files through git, so --temporal needs a repository ({0})")]
    RunOutsideGit(GitError),
    #[error("a worker needs a clone of the runs' repository; start it in one, or give -C DIR ({0})")]
    WorkerOutsideGit(GitError),
    #[error("cannot work in {}: {}", .0.display(), .1)]
    NoFolder(PathBuf, io::Error),
    #[error("this checkout cannot go to workers: {0}")]
    CheckoutNotSent(Box<Self>),
    #[error("{} is a submodule or a repository of its own, and those do not travel", .0.display())]
    Submodule(PathBuf),
    #[error("the clone {} {}; push it to a remote that the workers have", .0.display(), .1)]
    NotFetched(PathBuf, GitError),

    #[error("it left the commit {0} in a stash or on another branch")]
    StrayCommit(ObjectId),
    #[error("it left the history that it was given")]
    LeftHistory,
    #[error("HEAD or the index has changed here meanwhile")]
    ChangedMeanwhile,
    #[error(
        "a worker's edits enter your own checkout only under --mode auto; \
         give the run that, or give the agent `isolation: \"worktree\"`"
    )]
    NotInAutoMode,
    #[error("the edits of subagent {name} could not be kept: {cause}")]
    EditsLost { name: String, cause: Box<Self> },
}

impl From<TemporalError> for String {
    fn from(error: TemporalError) -> Self {
        error.to_string()
    }
}

pub(super) type Result<T, E = TemporalError> = std::result::Result<T, E>;
