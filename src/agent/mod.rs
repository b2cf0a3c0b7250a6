//! One subagent: profiles, the loop, tools, permissions and model wires.

mod config;
#[cfg(feature = "network")]
mod conversation;
#[cfg(feature = "network")]
mod doctor;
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
pub mod tools;
#[cfg(feature = "network")]
mod wire;

pub use config::{Config, EndpointConfig, Wire, config_folder, home_folder, state_folder};
#[cfg(feature = "network")]
pub use conversation::{Conversation, Ending, Surroundings, Turn};
#[cfg(feature = "network")]
pub use doctor::{Finding, Health, examine};
pub use elsewhere::{Allowance, Assignment, Workers};
pub use interface::{Agent, Control, Outcome, Progress, Reply, Request, Running, Setup, Supervisor, Usage};
pub use message::{AssistantMessage, Message, ToolCall};
pub use profile::{DEFAULT_PROFILE, Profile, Profiles};
#[cfg(feature = "network")]
pub use router::{ExtraTools, ModelFlags, Router};
pub use schema::Schema;
pub use simulator::{Answers, Simulator};
