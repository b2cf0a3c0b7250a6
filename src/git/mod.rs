//! Every question and change that git is asked for.
//!
//! libgit2 finds repositories, and reads and writes refs and objects. Whatever involves the index
//! or a checkout's files goes to the `git` program: libgit2 skips filters, misreads sparse and
//! split indexes and some ignore rules, and cannot fetch what a partial clone lacks.

mod build_output;
mod checkout;
mod config;
mod history;
mod index;
mod layout;
mod object_id;
mod paths;
mod program;
mod removal;
mod reports;
mod repository;
mod snapshot;
mod stash;
mod status;
#[cfg(test)]
mod tests;
#[cfg(feature = "temporal")]
mod transfer;

use std::io;

pub(crate) use self::build_output::ignored_work;
pub(crate) use self::history::{MergedTree, TreeChange};
pub(crate) use self::layout::Layout;
pub(crate) use self::object_id::ObjectId;
pub(crate) use self::paths::{any_path, path_from, paths_in};
pub(crate) use self::program::{prepare_environment, program_version};
pub(crate) use self::removal::{remove_folder, remove_large_folder};
pub(crate) use self::reports::{CommitSummary, DiffFormat, DiffSides, Scope, patch_that_adds};
pub(crate) use self::repository::{Repository, is_in_repository, version_1_state};
pub(crate) use self::snapshot::{FileChange, FileVersion, Scanner, Snapshot};
pub(crate) use self::stash::{use_stash_guard, write_stash_guard};
pub(crate) use self::status::{CheckoutState, Status};
#[cfg(feature = "temporal")]
pub(crate) use self::transfer::BorrowedCheckout;

/// The refs that kinflow makes have this in their name, after `refs/` or `refs/heads/`.
pub(crate) const OWN_REFS: &str = "kin-wf/";

#[derive(Debug, thiserror::Error)]
pub(crate) enum GitError {
    #[error("it is not in a git repository")]
    NoRepository,
    #[error("the repository has no commit yet; commit first")]
    NoCommit,
    #[error("the `git` program is needed, and did not start: {0}")]
    NotStarted(io::Error),
    #[error("{said}")]
    Failed { said: String },
    #[cfg(feature = "temporal")]
    #[error("cannot fetch commit {commit} ({cause})")]
    NotFetched { commit: ObjectId, cause: String },
    #[error("{0:?} names no git object")]
    NotAnId(String),
    #[error("{}", .0.message())]
    Library(#[from] git2::Error),
    #[error("{0}")]
    Io(#[from] io::Error),
}

type Result<T, E = GitError> = std::result::Result<T, E>;
