//! kinflow compiles a short Python workflow to an async IR and runs it on its own interpreter,
//! which fans out subagents.
//!
//! A [`Runner`] compiles a [`Source`] to a [`Workflow`] and runs it on an [`agent::Agent`]: the
//! simulator, a model, or your own. [`run`] has the events, plans and stored runs.
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! With default features off, the crate needs no network or terminal library. `network` adds the
//! built-in agent, `cli` the `kinflow` binary, and `temporal` agents on other machines.

pub mod agent;
pub mod run;
#[cfg(feature = "temporal")]
pub mod temporal;

// The binary, the tests and the benchmarks reach these. They may change in any release.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[doc(hidden)]
pub mod exec;
#[doc(hidden)]
pub mod frontend;
#[cfg(feature = "network")]
#[doc(hidden)]
pub mod harness;
#[doc(hidden)]
pub mod ir;
#[cfg(feature = "cli")]
mod ui;

#[cfg(test)]
#[path = "../tests/common/mock_model.rs"]
mod mock_model;

#[doc(inline)]
pub use frontend::{Diagnostic, LocatedDiagnostic, Severity, Source};
pub use run::{Outcome, Rejection, RunRequest, Runner, Status, Workflow};

/// Goes on after a panic under the lock: a run must still stop its agents and keep their answers.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
