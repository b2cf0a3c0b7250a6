//! What a subagent may touch: the built-in tools, the permission gate, kernel confinement, and the
//! record of what it read.

mod addresses;
pub(crate) mod builtin;
mod catalog;
mod clock;
mod command;
mod confine;
mod context;
mod credentials;
mod edit_lock;
pub(crate) mod footprint;
mod gate;
mod instructions;
mod job;
mod media;
mod open_files;
mod output;
pub(crate) mod paths;
mod permission;
mod plain_command;
mod protected;
mod settings;
mod setup;
mod supervisor;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod text;
mod tool;
mod toolset;
pub(crate) mod walk;
#[cfg(feature = "network")]
mod web;
pub(crate) mod whole_workspace;
pub(crate) mod workspace;

pub use catalog::builtin_tools;
pub use clock::{Clock, ClockHold, awake_time, sleep_awake, timeout_awake};
pub use command::{CommandError, CommandLine, CommandOutput, run_command};
pub use confine::{confined_command, probe_confinement};
pub use context::ToolContext;
pub use footprint::Footprint;
#[cfg(feature = "temporal")]
pub(crate) use footprint::digest;
pub use gate::{Gate, PermissionRelay};
pub use instructions::project_instructions;
pub use media::{Media, MediaType};
pub use open_files::raise_open_file_limit;
pub(crate) use paths::write_beneath;
pub use permission::{
    Action, Answer, Approver, Decision, Mode, NotAChoice, PermissionRequest, Question, Refusal,
};
#[cfg(feature = "network")]
pub(crate) use protected::protected_places;
pub use settings::{CommandSettings, SearchProvider, ToolSettings, WebSettings};
pub use supervisor::Supervised;
pub use tool::{Tool, ToolError, ToolOutput, ToolResult, ToolSpec, parse_arguments, summarize_call};
pub use toolset::Toolset;
pub use workspace::Workspace;

/// The built-in tools that write a file.
pub const FILE_TOOLS: [&str; 3] = ["write_file", "edit_file", "write_plan"];
