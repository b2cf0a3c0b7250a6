//! The facts of a run's set-up that an answer can rest on. A resume compares them.

use super::instructions::Instructions;
use super::settings::BRAVE_KEY_VARIABLE;
use super::{Mode, SearchProvider, ToolSettings, Workspace, builtin};
use crate::agent::profile::model_in_file;

/// The present state of `tool:NAME`, `host:HOST:PORT`, `mcp:SERVER`, `model:PROFILE_FILE`,
/// `search`, `instructions` or `passed`. Any other subject,
/// such as `fault:CAUSE`, never has the same state twice, so an answer that rests on it is not replayed.
pub(super) fn setup_state(subject: &str, settings: &ToolSettings, workspace: &Workspace) -> String {
    match subject.split_once(':').unwrap_or((subject, "")) {
        ("tool", name) => can_work(name, settings, workspace).to_string(),
        ("host", host_and_port) => settings.web.allows_host(host_and_port).to_string(),
        ("search", _) => match &settings.web.search {
            Some(SearchProvider::Brave { key_variable, url }) => {
                let key = std::env::var_os(key_variable.as_deref().unwrap_or(BRAVE_KEY_VARIABLE));
                format!("brave {url:?} {key:?}")
            }
            other => format!("{other:?}"),
        },
        ("mcp", server) => settings.mcp.definition_digest(server),
        ("instructions", _) => Instructions::of_project(settings).text,
        ("model", profile) => format!("{:?}", model_in_file(profile.as_ref())),
        ("passed", _) => format!("{:?} {:?}", settings.commands.pass_variables, settings.commands.pass_files),
        _ => fastrand::u64(..).to_string(),
    }
}

/// Whether a built-in tool can do anything but refuse in this run.
pub(super) fn can_work(tool: &str, settings: &ToolSettings, workspace: &Workspace) -> bool {
    match tool {
        "write_file" | "edit_file" | "write_plan" => settings.mode != Mode::ReadOnly,
        "web_search" | "web_context" => settings.web.search.is_some(),
        "run_code" => builtin::has_python(),
        "skill" => builtin::has_skills(workspace, settings),
        _ => true,
    }
}
