//! What answers a script's `agent(...)` calls.
//!
//! An [`Agent`] gets a [`Request`] and a [`Control`], and returns an [`Outcome`]. Implement it, or
//! use the [`Simulator`]. [`Mode`] and [`Approver`] decide what the built-in agent's tools may do.

mod config;
#[cfg(feature = "network")]
mod conversation;
#[cfg(feature = "network")]
mod doctor;
mod effort;
mod elsewhere;
mod interface;
mod message;
#[cfg(feature = "network")]
mod meter;
mod profile;
#[cfg(feature = "network")]
mod program;
#[cfg(feature = "network")]
mod router;
mod schema;
mod simulator;
#[cfg(all(test, feature = "network"))]
mod tests;
pub(crate) mod tools;
mod usage;
#[cfg(feature = "network")]
mod wire;

pub use effort::Effort;
pub use interface::{Agent, Control, Outcome, Reply, Request, Running, Setup};
pub use profile::Profile;
pub use schema::Schema;
pub use simulator::Simulator;
pub use tools::{Action, Approver, Decision, Mode, PermissionRequest};
pub use usage::{Dollars, Usage};

pub(crate) use config::{Config, EndpointConfig, Wire, config_folder, home_folder, state_folder};
#[cfg(feature = "network")]
pub(crate) use conversation::{Conversation, Ending, Surroundings, Turn};
#[cfg(feature = "network")]
pub(crate) use doctor::{Finding, Health, examine};
pub(crate) use elsewhere::{Allowance, Assignment, Workers};
pub(crate) use interface::{Progress, Supervisor};
pub(crate) use message::{AssistantMessage, Message, ToolCall};
pub(crate) use profile::{DEFAULT_PROFILE, Profiles};
#[cfg(feature = "network")]
pub(crate) use router::{ExtraTools, ModelFlags, Router};
#[cfg(test)]
pub(crate) use simulator::Answers;
