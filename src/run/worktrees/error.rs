//! Why a worktree could not be made, merged or removed.

use std::io;
use std::path::PathBuf;

use crate::git::{GitError, ObjectId};
use crate::run::RunId;

#[derive(Debug, thiserror::Error)]
pub(crate) enum WorktreeError {
    #[error(transparent)]
    Git(#[from] GitError),
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("no worktree could be made: {0}")]
    NotMade(Box<Self>),
    #[error("{branch} was not merged: {cause}")]
    NotMerged { branch: String, cause: Box<Self> },
    #[error("there is no state folder to keep worktrees in; set HOME or XDG_STATE_HOME")]
    NoStateFolder,
    #[error("cannot create {}: {}", .0.display(), .1)]
    NoFolder(PathBuf, io::Error),
    #[error("{} is in no git repository; go to the folder where the workflow ran, or name it with -C", .0.display())]
    NoRepository(PathBuf),
    #[error("this folder is not in its repository's checkout")]
    OutsideCheckout,
    #[error("{} is not in HEAD, where a worktree starts; commit it first", .0.display())]
    NotInHead(PathBuf),
    #[error("more than one run begins with {0}; give more of its id")]
    AmbiguousRun(String),
    #[error("no worktree matches {0}; `kinflow worktrees list` shows them")]
    NoMatch(String),
    #[error("{0} has no worktree any more: it was merged or removed")]
    Gone(String),
    #[error("{branch} is in use; wait for run {run} to end, or cancel it")]
    InUse { branch: String, run: RunId },
    #[error("this folder is the worktree of {0}; go to your own checkout first")]
    InsideTree(String),
    #[error("{0} holds work that is not merged; merge it, or discard it with --force")]
    Unmerged(String),
    #[error("{} is in the middle of a merge or rebase; finish that first", .0.display())]
    Unfinished(PathBuf),
    #[error("{} exists; if no git runs in that worktree, delete the file", .0.display())]
    Locked(PathBuf),
    #[error("{branch} conflicts in {files}, and is kept unmerged; to resolve by hand, run `git merge {tip}`")]
    Conflict { branch: String, files: String, tip: ObjectId },
}

pub(super) type Result<T, E = WorktreeError> = std::result::Result<T, E>;
