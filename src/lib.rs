//! kinflow compiles a short Python workflow to an async IR and runs it on its own interpreter,
//! which fans out subagents.

pub mod agent;
#[cfg(feature = "cli")]
pub mod cli;
pub mod exec;
pub mod frontend;
#[cfg(feature = "network")]
pub mod harness;
pub mod ir;
pub mod run;
#[cfg(feature = "cli")]
mod ui;
