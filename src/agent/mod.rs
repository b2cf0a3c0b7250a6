//! One subagent: profiles, the loop, tools, permissions and model wires.

mod config;
mod interface;
mod message;
mod profile;
#[cfg(feature = "network")]
mod router;
mod schema;
mod simulator;
pub mod tools;

pub use config::{Config, EndpointConfig, Wire, config_folder, home_folder, state_folder};
pub use interface::{Agent, Control, Outcome, Progress, Reply, Request, Running, Setup, Supervisor, Usage};
pub use message::{AssistantMessage, Message, ToolCall};
pub use profile::{DEFAULT_PROFILE, Profile, Profiles};
#[cfg(feature = "network")]
pub use router::{ModelFlags, Router};
pub use schema::Schema;
pub use simulator::{Answers, Simulator};
