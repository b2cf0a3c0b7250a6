//! What a subagent may touch: the built-in tools, the permission gate, kernel confinement, and the
//! record of what it read.

mod builtin;
mod catalog;
mod confine;
mod context;
mod footprint;
mod git_program;
mod job;
mod path_list;
mod paths;
mod permission;
mod protected;
mod settings;
mod supervisor;
#[cfg(test)]
pub(crate) mod tests;
mod text;
mod tool;
mod walk;
#[cfg(feature = "network")]
mod web;
mod whole_workspace;
mod workspace;

pub use catalog::{builtin_tools, resolve_tool_name};
pub use confine::probe_confinement;
pub use context::ToolContext;
#[cfg(feature = "temporal")]
pub(crate) use footprint::digest;
pub use footprint::{Footprint, Staleness};
pub(crate) use git_program::{git_command, needs_git_program, repository_around, repository_at, run_git};
pub(crate) use path_list::{path_from, paths_in};
pub(crate) use paths::write_beneath;
pub use permission::{Action, Approver, Decision, Gate, Mode, PermissionRequest};
#[cfg(feature = "network")]
pub(crate) use protected::protected_places;
pub use settings::{SearchProvider, ToolSettings, WebSettings};
pub use supervisor::Supervised;
pub use tool::{Tool, ToolError, ToolResult, parse_arguments, summarize_call};
pub use workspace::Workspace;
