//! Agents on other machines, through Temporal. It knows nothing of scripts, and never prints.
//!
//! A [`Coordinator`] is an agent that turns each call into a standalone activity, and a [`Worker`]
//! runs those on an agent of its own. The queue, the retries and the record of who has what are
//! Temporal's. docs/scaling.md describes the whole.

mod activity;
mod bundle;
mod checkouts;
mod connection;
mod coordinator;
mod edits;
mod error;
mod pause;
mod payloads;
mod protocol;
mod source;
mod supervisor;
mod worker;

use std::path::Path;

pub use self::coordinator::Coordinator;
use self::error::{Result, TemporalError};
pub use self::worker::Worker;
use crate::agent::tools::{confined_command, digest};
use crate::git::{GitError, Repository};
use crate::lock;

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(std::io::Error::other)?
}

fn repository_around(folder: &Path) -> Result<Repository, GitError> {
    Repository::around(folder, confined_command)
}
