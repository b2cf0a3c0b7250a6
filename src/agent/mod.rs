//! What answers a script's `agent(...)` calls.
//!
//! An [`Agent`] gets a [`Request`] and a [`Control`], and returns an [`Outcome`]. Implement it, or
//! use the [`Simulator`]. [`Mode`] and [`Approver`] decide what the built-in agent's tools may do.

#[cfg(feature = "network")]
mod conversation;
#[cfg(feature = "network")]
mod doctor;
mod effort;
pub(crate) mod elsewhere;
mod folders;
mod forecast;
mod interface;
pub(crate) mod mcp;
mod message;
#[cfg(feature = "network")]
mod meter;
#[cfg(feature = "network")]
mod prices;
pub(crate) mod profile;
#[cfg(feature = "network")]
pub(crate) mod program;
#[cfg(feature = "network")]
mod router;
mod schema;
#[cfg(feature = "network")]
mod secrets;
mod settings;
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
pub use tools::{Action, Answer, Approver, Decision, Mode, NotAChoice, PermissionRequest, Question};
pub use usage::{Dollars, Usage};

#[cfg(feature = "network")]
pub(crate) use conversation::{Conversation, Ending, Turn, TurnContext};
#[cfg(feature = "network")]
pub(crate) use doctor::{DoctorInput, Finding, Health, examine};
pub(crate) use elsewhere::{Allowance, Assignment, Workers};
pub(crate) use folders::{config_folder, home_folder, state_folder};
pub(crate) use forecast::PromptForecast;
pub(crate) use interface::{CapReached, Earlier, FailureKind, NoRoomForSubagent, Progress, Supervisor};
pub(crate) use message::{AssistantMessage, Message, ToolCall};
pub(crate) use profile::{DEFAULT_PROFILE, Profiles};
#[cfg(feature = "network")]
pub(crate) use router::{ExtraTools, Router};
pub(crate) use settings::{EndpointConfig, ModelSettings, Price, Wire};
#[cfg(test)]
pub(crate) use simulator::Answers;
