//! kinflow checks a short Python script that fans out agents, and runs it on its own interpreter.
//! Every answer is journalled, so a run that is resumed pays only for the calls that are new.
//!
//! A [`Runner`] compiles a [`Source`] to a [`Workflow`], and runs it on an [`agent::Agent`]:
//!
//! ```no_run
#![doc = include_str!("../examples/embed.rs")]
//! ```
//!
//! | to | use |
//! |---|---|
//! | check a script | [`Runner::compile`], [`Rejection::diagnostics`], [`Workflow::warnings`] |
//! | see what it would do | [`Runner::plan`] |
//! | run it | [`Runner::run`], within [`Runner::caps`] |
//! | watch a run | [`RunRequest::on_event`], [`run::RunState`] |
//! | stop a run | [`RunRequest::cancel`] |
//! | resume a run | [`RunRequest::resume`] |
//! | answer with your own code | [`agent::Agent`] |
//! | try a script without a model | [`agent::Simulator`] |
#![cfg_attr(feature = "network", doc = "| answer with a model and kinflow's tools | [`Runner::built_in`] |")]
//!
//! # Features
//!
//! With default features off, the crate needs no network or terminal library.
//!
//! | feature | adds |
//! |---|---|
//! | `network` | the built-in agent |
//! | `cli` (default) | `network`, and the `kinflow` binary |
//! | `temporal` | `cli`, with agents on other machines |

#![warn(missing_docs, unnameable_types)]
// Much is there for the commands alone. The default build is the one that finds dead code.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub mod agent;
#[cfg(feature = "network")]
mod built_in;
#[cfg(feature = "cli")]
pub mod cli;
mod exec;
mod frontend;
mod git;
#[cfg(feature = "network")]
mod harness;
mod ir;
pub mod run;
mod settings;
#[cfg(feature = "temporal")]
mod temporal;
mod threads;
#[cfg(feature = "cli")]
mod ui;
#[cfg(feature = "viewer")]
mod viewer;

#[cfg(test)]
#[path = "../tests/common/mock_model.rs"]
mod mock_model;
#[cfg(test)]
#[path = "../tests/common/script.rs"]
mod test_script;

#[cfg(feature = "network")]
pub use built_in::SetupError;
pub use frontend::{LocatedDiagnostic, Severity, Source};
#[doc(inline)]
pub use run::{Outcome, Rejection, RunRequest, Runner, Status, Workflow};

/// Goes on after a panic under the lock: a run must still stop its agents and keep their answers.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
