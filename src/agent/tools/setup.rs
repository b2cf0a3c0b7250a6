//! The facts of a run's set-up that an answer can rest on. A resume compares them.

use super::{Mode, ToolSettings, Workspace, builtin};

/// The present state of `tool:NAME`, `host:HOST:PORT`, `mcp:SERVER` or `commands`. A subject that
/// this version does not know has an empty state, which equals no recorded one.
pub(super) fn setup_state(subject: &str, settings: &ToolSettings, workspace: &Workspace) -> String {
    match subject.split_once(':').unwrap_or((subject, "")) {
        ("tool", name) => can_work(name, settings, workspace).to_string(),
        ("host", host_and_port) => settings.web.allows_host(host_and_port).to_string(),
        _ => String::new(),
    }
}

/// Whether a built-in tool can do anything but refuse in this run.
pub(super) fn can_work(tool: &str, settings: &ToolSettings, workspace: &Workspace) -> bool {
    match tool {
        "write_file" | "edit_file" | "write_plan" => settings.mode != Mode::ReadOnly,
        "web_search" | "web_context" => settings.web.search.is_some(),
        "skill" => builtin::has_skills(workspace, settings),
        _ => true,
    }
}
