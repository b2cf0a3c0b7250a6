//! What a subagent may touch: the built-in tools, the permission gate, kernel confinement, and the
//! record of what it read.

pub(crate) mod builtin;
mod catalog;
mod confine;
mod context;
pub(crate) mod footprint;
pub(crate) mod git_program;
mod job;
pub(crate) mod path_list;
pub(crate) mod paths;
mod permission;
mod protected;
mod settings;
mod supervisor;
#[cfg(test)]
pub(crate) mod tests;
pub(crate) mod text;
mod tool;
pub(crate) mod walk;
#[cfg(feature = "network")]
mod web;
pub(crate) mod whole_workspace;
pub(crate) mod workspace;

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
