//! What the user's flags and config decide for every agent of a run.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::{Gate, Mode};

/// The default asks before each write and has nobody to ask, so it refuses them all.
#[derive(Debug, Clone, Default)]
pub struct ToolSettings {
    pub mode: Mode,
    pub gate: Arc<Gate>,
    pub web: WebSettings,
    /// Variables that hold keys, beyond the providers' usual ones. Commands see none of them.
    pub secret_variables: Vec<String>,
    /// Files and folders that hold keys or decide where they go, such as the user's config.
    /// Confined commands find them empty, and file tools refuse them.
    pub secret_paths: Vec<PathBuf>,
    /// The user's home folder, for skills.
    pub home: Option<PathBuf>,
}

/// The `[web]` table of the user's config.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WebSettings {
    pub search: Option<SearchProvider>,
    /// Hosts (`name` or `name:port`) that may be fetched although their address is private.
    pub allow_hosts: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(tag = "provider", rename_all = "lowercase", deny_unknown_fields)]
pub enum SearchProvider {
    Searxng {
        url: String,
    },
    Brave {
        /// The variable that holds the key; `BRAVE_API_KEY` by default.
        key_variable: Option<String>,
        url: Option<String>,
    },
}
