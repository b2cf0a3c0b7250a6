//! Profiles: an agent's system prompt, tools and turn budget.

mod bundled;
mod discovery;
mod fields;
mod parse;
mod tool_names;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::Effort;

pub use discovery::Profiles;
pub(super) use discovery::model_in_file;
pub use tool_names::UnknownTool;

pub const DEFAULT_PROFILE: &str = "general";
const DEFAULT_TURNS: u32 = 100;

/// A kind of agent: its system prompt, its tools and its turn budget.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Profile {
    /// What `agentType` calls it.
    pub name: String,
    /// Shown to a model that chooses a profile.
    pub description: String,
    /// The system prompt.
    pub prompt: String,
    /// The allow-list. None allows every tool; an empty list allows none.
    pub tools: Option<Vec<String>>,
    /// Taken away from whatever `tools` allows.
    pub denied_tools: Vec<String>,
    /// The most requests to the model in one task.
    pub max_turns: u32,
    /// The model of the calls that name none.
    #[serde(default)]
    pub model: Option<String>,
    /// The effort of the calls that name none.
    #[serde(default)]
    pub effort: Option<Effort>,
    /// Whether its agents work in a worktree even if the call does not ask for one.
    #[serde(default)]
    pub is_isolated: bool,
    /// What its file says that has no effect, to be shown once when the profile is used.
    #[serde(skip)]
    pub(crate) notes: Vec<String>,
    /// Its file; None for a bundled profile.
    pub source: Option<PathBuf>,
}

impl Profile {
    /// A profile with every tool and the default turn budget.
    pub fn new(name: impl Into<String>, prompt: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            prompt: prompt.into(),
            tools: None,
            denied_tools: Vec::new(),
            max_turns: DEFAULT_TURNS,
            model: None,
            effort: None,
            is_isolated: false,
            notes: Vec::new(),
            source: None,
        }
    }

    /// Whether its agents may call the built-in tool of this name.
    pub fn allows(&self, tool: &str) -> bool {
        let is_in = |list: &[String], tool: &str| list.iter().any(|entry| tool_names::covers(entry, tool));
        let is_granted = self.tools.as_deref().is_none_or(|list| is_in(list, tool));
        // Python can start any command, so it goes with the shell.
        let is_denied =
            is_in(&self.denied_tools, tool) || tool == "run_code" && is_in(&self.denied_tools, "shell");
        is_granted && !is_denied
    }

    /// The patterns that its commands must match. None if it may run any.
    pub(crate) fn command_patterns(&self) -> Option<Vec<&str>> {
        let tools = self.tools.as_ref().filter(|tools| !tools.iter().any(|tool| tool == "shell"))?;
        Some(tools.iter().filter_map(|entry| tool_names::command_pattern(entry)).collect())
    }

    /// The MCP servers that its list of tools names.
    pub(crate) fn mcp_servers(&self) -> BTreeSet<&str> {
        self.tools.iter().flatten().filter_map(|entry| tool_names::mcp_server(entry)).collect()
    }

    /// The profile with a call's `tools` in place of its own list. What it denies stays denied.
    pub(crate) fn with_tools(&self, names: &[String]) -> Result<Self, UnknownTool> {
        names.iter().try_for_each(|name| Self::check_tool_name(name))?;
        let tools = Some(tool_names::resolve_all(names.iter().map(String::as_str)));
        Ok(Self { tools, ..self.clone() })
    }

    /// Whether a list of tools can hold this name.
    pub(crate) fn check_tool_name(name: &str) -> Result<(), UnknownTool> {
        if tool_names::resolve(name).is_empty() { Err(UnknownTool::new(name)) } else { Ok(()) }
    }

    /// Whether it could change the workspace, by itself or through a subagent or an MCP server.
    pub(crate) fn may_write(&self) -> bool {
        let writers = ["write_file", "edit_file", "shell", "run_code", "write_plan", "task"];
        writers.iter().any(|tool| self.allows(tool)) || !self.mcp_servers().is_empty()
    }

    /// Covers what shapes an answer: not the name, the description or where the file is. A bundled
    /// profile's wording and tools are left out too. So is the model, which the first journals' keys
    /// lack: a resume checks it with the rest of the set-up.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let limits = |profile: &Self| json!([profile.tools, profile.denied_tools, profile.max_turns]);
        let choices = json!([self.effort, self.is_isolated]);
        // These came after the first journals, whose keys must stay as they were.
        let choices = Some(choices).filter(|choices| *choices != json!([null, false]));
        let wording = match bundled::origin_of(self) {
            Some((origin, digest)) if choices.is_none() && limits(&origin) == limits(self) => return digest,
            Some((origin, _)) => json!({"bundled": origin.name}),
            None => json!(self.prompt),
        };
        let content = [wording, json!(self.tools), json!(self.denied_tools), json!(self.max_turns)];
        Sha256::digest(Value::from_iter(content.into_iter().chain(choices)).to_string()).into()
    }
}
