//! Profiles: an agent's system prompt, tools and turn budget.

mod bundled;
mod parse;
mod tool_names;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Effort;
use parse::Refusal;
pub use tool_names::UnknownTool;

pub const DEFAULT_PROFILE: &str = "general";
const DEFAULT_TURNS: u32 = 100;
const LARGEST_FILE: u64 = 1 << 20;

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

    /// Whether its agents may call the tool of this name. An MCP tool must be named to be allowed.
    pub fn allows(&self, tool: &str) -> bool {
        let is_in = |list: &[String], tool: &str| list.iter().any(|entry| tool_names::covers(entry, tool));
        let is_granted =
            self.tools.as_deref().map_or(!tool.starts_with(tool_names::MCP), |list| is_in(list, tool));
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

    /// Covers what shapes an answer: not the name, the description or where the file is.
    pub(crate) fn digest(&self) -> [u8; 32] {
        let content = (&self.prompt, &self.tools, &self.denied_tools, self.max_turns);
        Sha256::digest(serde_json::to_vec(&content).unwrap_or_default()).into()
    }
}

/// The profiles that a workspace can name.
#[derive(Clone, Debug)]
pub struct Profiles {
    /// A broken file keeps its name, so that a profile further down, which may allow more, does
    /// not answer in its place.
    by_name: BTreeMap<String, Result<Arc<Profile>, String>>,
    warnings: Vec<String>,
}

impl Profiles {
    pub fn bundled() -> Self {
        let by_name = bundled::profiles().map(|profile| (profile.name.clone(), Ok(Arc::new(profile))));
        Self { by_name: by_name.collect(), warnings: Vec::new() }
    }

    /// The project's profiles, over the user's, over the bundled ones.
    pub fn discover(workspace: &Path, home: Option<&Path>) -> Self {
        let mut profiles = Self::bundled();
        for root in home.filter(|home| *home != workspace).into_iter().chain([workspace]) {
            for folder in [".claude/agents", ".kin/agents"] {
                profiles.add_folder(&root.join(folder));
            }
        }
        profiles
    }

    pub fn insert(&mut self, profile: Profile) {
        self.by_name.insert(profile.name.clone(), Ok(Arc::new(profile)));
    }

    /// The profile that `agentType` names (None: the default), or why it cannot be used.
    pub fn get(&self, name: Option<&str>) -> Result<Arc<Profile>, String> {
        let name = name.unwrap_or(DEFAULT_PROFILE);
        match self.by_name.get(name) {
            Some(found) => found.clone(),
            None => Err(format!("unknown profile {name:?}: use one of {}", self.names().join(", "))),
        }
    }

    /// The profiles that can be used, by name.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Profile>> {
        self.by_name.values().flatten()
    }

    pub fn names(&self) -> Vec<String> {
        self.iter().map(|profile| profile.name.clone()).collect()
    }

    /// One line for each file that was skipped, is broken, or names an unknown tool.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn add_folder(&mut self, folder: &Path) {
        let entries = match std::fs::read_dir(folder) {
            Ok(entries) => entries,
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => return,
            Err(error) => return self.warnings.push(format!("{} is skipped: {error}", folder.display())),
        };
        let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == "md") && !path.is_dir());
        paths.sort();
        for path in paths {
            self.add_file(&path);
        }
    }

    fn add_file(&mut self, path: &Path) {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        if name.eq_ignore_ascii_case("readme") || name.starts_with('.') {
            return;
        }
        let mut notes = Vec::new();
        let parsed = if parse::is_valid_name(&name) {
            read(path).map_err(Refusal::Broken).and_then(|text| parse::parse(&name, &text, &mut notes))
        } else {
            Err(Refusal::Skipped("name the file in lower case, with letters, digits and `-`"))
        };
        let shown = path.display();
        self.warnings.extend(notes.iter().map(|note| format!("{shown}: {note}")));
        match parsed {
            Ok(profile) => self.insert(Profile { source: Some(path.to_owned()), ..profile }),
            Err(Refusal::Skipped(advice)) => self.warnings.push(format!("{shown} is skipped: {advice}")),
            Err(Refusal::Broken(cause)) => {
                let message = format!("the profile `{name}` cannot be used: {shown}: {cause}");
                self.warnings.push(message.clone());
                self.by_name.insert(name.into_owned(), Err(message));
            }
        }
    }
}

fn read(path: &Path) -> Result<String, String> {
    // Opening a pipe would wait for ever.
    let metadata = path.metadata().map_err(|error| error.to_string())?;
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return Err("it must be a plain file of at most 1 MiB".to_owned());
    }
    let mut text = String::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_FILE).read_to_string(&mut text));
    read.map(|_| text).map_err(|error| match error.kind() {
        ErrorKind::InvalidData => "it is not UTF-8; save it in that encoding".to_owned(),
        _ => error.to_string(),
    })
}
