//! The names by which profiles, scripts and models know a server's tools.

#[cfg(feature = "network")]
use crate::agent::tools::footprint::digest;

const PREFIX: &str = "mcp__";
const SEPARATOR: &str = "__";
/// The model APIs refuse a longer tool name.
#[cfg(feature = "network")]
const LONGEST_NAME: usize = 64;

/// `mcp__SERVER`, or `mcp__SERVER__TOOL`, in which a last `*` stands for any ending.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct ToolPattern {
    pub server: String,
    tool: String,
}

impl ToolPattern {
    /// None for the name of any other kind of tool.
    pub fn parse(name: &str) -> Option<Self> {
        let rest = name.trim().strip_prefix(PREFIX)?;
        let (server, tool) = rest.split_once(SEPARATOR).unwrap_or((rest, "*"));
        Some(Self { server: server.to_owned(), tool: tool.to_owned() })
    }

    pub fn whole_server(server: &str) -> Self {
        Self { server: server.to_owned(), tool: "*".to_owned() }
    }

    pub fn covers_server(&self, server: &str) -> bool {
        matches(&self.server, server)
    }

    pub fn covers(&self, server: &str, tool: &str) -> bool {
        self.covers_server(server) && matches(&self.tool, tool)
    }

    /// The one tool that it names, if it has no `*`.
    pub fn exact_tool(&self) -> Option<&str> {
        Some(self.tool.as_str()).filter(|tool| !tool.ends_with('*'))
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    match pattern.strip_suffix('*') {
        Some(start) => plain(name).starts_with(&plain(start)),
        None => plain(name) == plain(pattern),
    }
}

/// With `_` for each character that the model APIs refuse in a tool's name.
fn plain(name: &str) -> String {
    name.replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

/// A server's name as it stands in the names of its tools, where `__` would end it.
pub(super) fn server_name(given: &str) -> String {
    plain(given).split('_').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
}

/// What a model calls the tool. A name that had to change ends in a digest, so that it stays distinct.
#[cfg(feature = "network")]
pub(super) fn model_tool_name(server: &str, tool: &str, is_ambiguous: bool) -> String {
    let mut name = format!("{PREFIX}{server}{SEPARATOR}{}", plain(tool));
    if name.len() > LONGEST_NAME || is_ambiguous {
        name.truncate(LONGEST_NAME - 9);
        name += &format!("_{}", &digest(format!("{server} {tool}"))[..8]);
    }
    name
}

/// The server and the rest of a name that [`model_tool_name`] made.
#[cfg(feature = "network")]
pub fn split_tool_name(name: &str) -> Option<(&str, &str)> {
    name.strip_prefix(PREFIX)?.split_once(SEPARATOR)
}
