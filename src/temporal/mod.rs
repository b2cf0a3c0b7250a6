//! Agents on other machines, through Temporal. It knows nothing of scripts, and never prints.
//!
//! A [`Coordinator`] is an agent that turns each call into a standalone activity, and a [`Worker`]
//! runs those on an agent of its own. The queue, the retries and the record of who has what are
//! Temporal's. docs/scaling.md describes the whole.

mod checkouts;
mod connection;
mod coordinator;
mod edits;
mod git;
mod parcel;
mod protocol;
mod snapshot;
mod source;
mod worker;

pub use coordinator::Coordinator;
pub use worker::Worker;

use crate::agent::tools::digest;
use crate::lock;

/// An error is a sentence for the user.
type Result<T, E = String> = std::result::Result<T, E>;

async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
