//! Workflows and subagents as tools for a model, served to a chat or over MCP, and the commands
//! that go by a name. Nothing here draws.

mod author;
mod builtin_commands;
mod chat;
mod commands;
mod fences;
mod log;
#[cfg(feature = "cli")]
mod mcp;
#[cfg(test)]
pub mod reference;
mod session;
mod subagents;
mod workflow;

pub use author::{WritingError, WritingTask, Written, write_package, write_script};
pub use chat::{Chat, ChatEvent, ChatView, Next};
pub use commands::{CommandKind, CommandScope, Commands, SavedCommand};
#[cfg(feature = "cli")]
pub use mcp::{ClientUser, serve_mcp};
pub use session::{Harness, Proposal};
pub use subagents::{SubagentCall, SubagentRow, SubagentStatus, Subagents, nested_tasks};

/// The start of a text, as one line of at most `longest` characters.
pub(crate) fn headline(text: &str, longest: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| [" ", word]).skip(1);
    let mut line: String = words.flat_map(str::chars).take(longest + 1).collect();
    if let Some((cut, _)) = line.char_indices().nth(longest - 1).filter(|_| line.chars().count() > longest) {
        line.replace_range(cut.., "…");
    }
    line
}
