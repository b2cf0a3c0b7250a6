//! The built-in tools, and the names that profiles use for them.

use std::sync::Arc;

use super::Tool;

/// Every built-in tool, in the order that models see them.
pub fn builtin_tools() -> &'static [Arc<dyn Tool>] {
    &[]
}

pub fn builtin_tool(name: &str) -> Option<Arc<dyn Tool>> {
    builtin_tools().iter().find(|tool| tool.name() == name).cloned()
}

/// The built-in tools that one name in a profile grants: none for an unknown name, and the whole
/// family for `shell`. Claude Code's names are understood, and case does not matter.
pub fn resolve_tool_name(name: &str) -> &'static [&'static str] {
    match name.trim().to_ascii_lowercase().as_str() {
        "read_file" | "read" => &["read_file"],
        "glob" => &["glob"],
        "grep" => &["grep"],
        "ls" => &["ls"],
        "search_workspace" => &["search_workspace"],
        "git" => &["git"],
        "write_file" | "write" => &["write_file"],
        "edit_file" | "edit" | "multiedit" => &["edit_file"],
        "shell" | "bash" => &["shell", "shell_output", "shell_kill"],
        "shell_output" | "bashoutput" => &["shell_output"],
        "shell_kill" | "killshell" | "killbash" => &["shell_kill"],
        "todos" | "todowrite" | "todoread" => &["todos"],
        "skill" => &["skill"],
        "write_plan" => &["write_plan"],
        "web_fetch" | "webfetch" => &["web_fetch"],
        "web_search" | "websearch" => &["web_search"],
        "web_context" => &["web_context"],
        "cite_check" => &["cite_check"],
        _ => &[],
    }
}
