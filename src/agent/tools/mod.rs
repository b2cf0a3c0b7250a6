//! What a subagent may touch: the built-in tools, the permission gate, kernel confinement, and the
//! record of what it read.

mod catalog;
mod context;
mod footprint;
mod permission;
mod settings;
mod tool;
mod workspace;

pub use catalog::{builtin_tool, builtin_tools, resolve_tool_name};
pub use context::ToolContext;
pub use footprint::{Footprint, Staleness};
pub use permission::{Action, Approver, Decision, Gate, Mode, PermissionRequest};
pub use settings::{SearchProvider, ToolSettings, WebSettings};
pub use tool::{Tool, ToolError, ToolResult, parse_arguments, summarize_call};
pub use workspace::Workspace;
