//! What the user's flags and config decide for every agent of a run.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use serde::Deserialize;

use super::credentials::{hide_variables, values_of};
use super::{Gate, Mode};
use crate::agent::Profiles;
use crate::agent::mcp::McpServers;

pub(super) const BRAVE_KEY_VARIABLE: &str = "BRAVE_API_KEY";

/// The default asks before each write and has nobody to ask, so it refuses them all.
#[derive(Debug, Clone, Default)]
pub struct ToolSettings {
    pub mode: Mode,
    pub gate: Arc<Gate>,
    pub web: WebSettings,
    pub commands: CommandSettings,
    pub mcp: McpServers,
    /// Variables that hold keys, beyond the providers' usual ones. Commands see none of them.
    pub secret_variables: Vec<String>,
    /// Files and folders that decide where keys go, such as the user's config. No tool writes
    /// them, even where they lie inside the workspace.
    pub secret_paths: Vec<PathBuf>,
    /// The profiles that the run has found, so that `task` need not look for them again.
    pub profiles: Option<Arc<Profiles>>,
    /// The run's own folder, for the instructions that a worktree lacks.
    pub project: Option<PathBuf>,
    /// The user's home folder, for skills and for the credentials that are hidden.
    pub home: Option<PathBuf>,
}

impl ToolSettings {
    /// The settings of one run: the same person to ask, with a clock, permissions and MCP servers of its own.
    pub fn for_run(&self) -> Self {
        Self { gate: Arc::new(self.gate.for_run()), mcp: self.mcp.for_run(), ..self.clone() }
    }

    /// Whether a variable of this name holds a key.
    pub fn is_secret_variable(&self, name: &str) -> bool {
        const TOKENS: [&str; 5] = [
            "ANTHROPIC_AUTH_TOKEN",
            "ANTHROPIC_CUSTOM_HEADERS",
            "AWS_BEARER_TOKEN_BEDROCK",
            "CLAUDE_CODE_OAUTH_TOKEN",
            "OPENAI_ADMIN_KEY",
        ];
        name.ends_with("_API_KEY")
            || TOKENS.contains(&name)
            || self.secret_variables.iter().any(|secret| secret == name)
            || matches!(&self.web.search, Some(SearchProvider::Brave { key_variable: Some(key), .. }) if key == name)
    }

    /// Takes the keys out of the environment of a program that is not confined.
    pub(crate) fn hide_keys_from(&self, command: &mut Command) {
        hide_variables(command, &self.commands, |name, _| self.is_secret_variable(name));
    }

    /// The keys in the environment, to be blanked in output.
    pub(crate) fn secret_values(&self) -> Vec<String> {
        values_of(|name, _| self.is_secret_variable(name))
    }

    /// Every credential in the environment, to be blanked in what leaves this machine.
    #[cfg(feature = "viewer")]
    pub(crate) fn credential_values(&self) -> Vec<String> {
        values_of(|name, value| super::credentials::is_credential(name, value, self))
    }
}

/// The credentials that confined commands may see.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "`[commands]`"))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CommandSettings {
    /// Names of environment variables.
    pub pass_variables: Vec<String>,
    /// Files or folders: absolute, or relative to the home folder, with or without `~/`.
    pub pass_files: Vec<PathBuf>,
}

/// What the web tools may reach.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "`[web]`"))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct WebSettings {
    /// Without it, agents get the model provider's own search where it has one.
    pub search: Option<SearchProvider>,
    /// Hosts (`name` or `name:port`) that may be fetched without permission, also if their address is private.
    pub allow_hosts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "`[web.search]`"))]
#[serde(tag = "provider", rename_all = "lowercase", rename_all_fields = "kebab-case", deny_unknown_fields)]
pub enum SearchProvider {
    Searxng {
        /// Its settings.yml must list `json` under `search.formats`.
        url: String,
    },
    Brave {
        /// The variable that holds the key; `BRAVE_API_KEY` by default.
        key_variable: Option<String>,
        url: Option<String>,
    },
}

impl WebSettings {
    /// Whether `allow-hosts` names the host of `HOST:PORT`, alone or with that port.
    pub(super) fn allows_host(&self, host_and_port: &str) -> bool {
        let host = host_and_port.rsplit_once(':').map_or(host_and_port, |(host, _)| host);
        let names = [host_and_port, host, host.trim_matches(['[', ']'])];
        self.allow_hosts.iter().any(|allowed| names.iter().any(|name| allowed.eq_ignore_ascii_case(name)))
    }
}
