//! The names by which a profile or a call grants tools.

/// Each name, in lower case, with the tools that it grants. Claude Code's names are among them.
const NAMES: &[(&[&str], &[&str])] = &[
    (&["read_file", "read"], &["read_file"]),
    (&["glob"], &["glob"]),
    (&["grep"], &["grep"]),
    (&["ls"], &["ls"]),
    (&["search_workspace"], &["search_workspace"]),
    (&["git"], &["git"]),
    (&["write_file", "write"], &["write_file"]),
    (&["edit_file", "edit", "multiedit"], &["edit_file"]),
    (&["shell", "bash"], &["shell", "shell_output", "shell_kill"]),
    (&["shell_output", "bashoutput"], &["shell_output"]),
    (&["shell_kill", "killshell", "killbash"], &["shell_kill"]),
    (&["todos", "todowrite", "todoread"], &["todos"]),
    (&["skill"], &["skill"]),
    (&["write_plan"], &["write_plan"]),
    (&["web_fetch", "webfetch"], &["web_fetch"]),
    (&["web_search", "websearch"], &["web_search"]),
    (&["web_context"], &["web_context"]),
    (&["cite_check"], &["cite_check"]),
    (&["run_code"], &["run_code"]),
    (&["task", "agent"], &["task", "agent_list", "agent_output", "agent_kill", "agent_message"]),
];

/// Claude Code's tools that have no counterpart here, so that denying one leaves nothing in doubt.
const ABSENT_TOOLS: &str = "askuserquestion croncreate crondelete cronlist enterplanmode enterworktree exitplanmode \
    exitworktree listmcpresourcestool lsp monitor notebookedit notebookread powershell readmcpresourcetool \
    sendmessage slashcommand taskcreate taskget tasklist taskoutput taskstop taskupdate toolsearch workflow";

pub(super) fn is_absent_tool(name: &str) -> bool {
    ABSENT_TOOLS.split(' ').any(|absent| name.eq_ignore_ascii_case(absent))
}

/// A name that grants no tool.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("there is no tool {name:?}; {}", match nearest {
    Some(nearest) => format!("did you mean {nearest:?}?"),
    None => format!("use {}, or mcp__SERVER", NAMES.iter().map(|(names, _)| names[0]).collect::<Vec<_>>().join(", ")),
})]
pub struct UnknownTool {
    name: String,
    nearest: Option<&'static str>,
}

impl UnknownTool {
    pub(super) fn new(name: &str) -> Self {
        let name: String = name.chars().take(80).collect();
        let lowered = name.to_ascii_lowercase();
        let spellings =
            NAMES.iter().flat_map(|(names, _)| names.iter().map(|spelling| (*spelling, names[0])));
        let distances =
            spellings.map(|(spelling, tool)| (strsim::damerau_levenshtein(&lowered, spelling), tool));
        Self { name, nearest: distances.min().filter(|(distance, _)| *distance <= 2).map(|(_, tool)| tool) }
    }
}

/// The entries that one name adds to a profile's list; none if it is unknown. `Bash(git log *)`
/// becomes `shell(git log *)`, and an MCP name stays as it is.
pub(super) fn resolve(name: &str) -> Vec<String> {
    let name = name.trim();
    if mcp_server(name).is_some() {
        return vec![name.to_owned()];
    }
    let with_pattern = name.strip_suffix(')').and_then(|start| start.split_once('('));
    let (tool, pattern) = with_pattern.map_or((name, "*"), |(tool, pattern)| (tool, pattern.trim()));
    let tool = tool.to_ascii_lowercase();
    let Some((_, tools)) = NAMES.iter().find(|(names, _)| names.contains(&tool.as_str())) else {
        return Vec::new();
    };
    let mut tools: Vec<_> = tools.iter().map(|tool| tool.to_string()).collect();
    match pattern {
        "*" | ":*" | "**" => {}
        _ if tools[0] == "shell" && !pattern.is_empty() => {
            let patterns = pattern.split(',').map(str::trim).filter(|pattern| !pattern.is_empty());
            tools.splice(..1, patterns.map(|pattern| format!("shell({pattern})")));
        }
        _ => tools.clear(),
    }
    tools
}

pub(super) fn resolve_all<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut tools: Vec<_> = names.flat_map(resolve).collect();
    tools.sort();
    tools.dedup();
    tools
}

/// Whether an entry of a resolved list stands for this tool, or for a part of it.
pub(super) fn covers(entry: &str, tool: &str) -> bool {
    entry == tool || tool == "shell" && command_pattern(entry).is_some()
}

pub(super) fn command_pattern(entry: &str) -> Option<&str> {
    entry.strip_prefix("shell(")?.strip_suffix(')')
}

/// NAME in `mcp__NAME` or `mcp__NAME__TOOL`.
pub(super) fn mcp_server(entry: &str) -> Option<&str> {
    entry.strip_prefix("mcp__")?.split("__").next().filter(|server| !server.is_empty())
}
