//! The user's own settings and folders. Nothing here is ever read from a project.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::tools::{Gate, Mode, ToolSettings, WebSettings};

/// `config.toml` in [`config_folder`]. Flags and the environment come before it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Config {
    pub model: Option<String>,
    pub mode: Option<Mode>,
    pub max_parallel: Option<usize>,
    pub max_agents: Option<u64>,
    pub max_tokens: Option<u64>,
    /// In MiB.
    pub max_memory: Option<usize>,
    /// In seconds, as are `stall` and `idle_timeout`.
    pub timeout: Option<f64>,
    pub stall: Option<f64>,
    pub idle_timeout: Option<f64>,
    /// By provider: `openai`, `anthropic`, or a name of the user's choice.
    pub endpoints: BTreeMap<String, EndpointConfig>,
    pub web: WebSettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct EndpointConfig {
    pub wire: Option<Wire>,
    pub base_url: Option<String>,
    /// The environment variable that holds the key.
    pub key_variable: Option<String>,
    /// The most tokens that one reply may have.
    pub max_output_tokens: Option<u64>,
    /// Seconds before the first retry. Later waits are multiples of it.
    pub retry_delay: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Wire {
    OpenAi,
    Anthropic,
}

impl Config {
    pub fn path() -> Option<PathBuf> {
        Some(config_folder()?.join("config.toml"))
    }

    /// The defaults, where the user has no file.
    pub fn load() -> Result<Self, String> {
        let Some(path) = Self::path() else { return Ok(Self::default()) };
        match std::fs::read_to_string(&path) {
            Ok(text) => Self::parse(&text),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Ok(Self::default())
            }
            Err(error) => Err(error.to_string()),
        }
        .map_err(|cause| format!("cannot use {}: {cause}", path.display()))
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        // The parser's own rendering quotes the line, and a key pasted into the file would be in it.
        let config: Self = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {}", before.matches('\n').count() + 1, explain(error.message()))
        })?;
        let amounts = [
            ("max-parallel", config.max_parallel.map(|count| count as f64)),
            ("max-memory", config.max_memory.map(|count| count as f64)),
            ("max-tokens", config.max_tokens.map(|count| count as f64)),
            ("timeout", config.timeout),
            ("stall", config.stall),
            ("idle-timeout", config.idle_timeout),
        ];
        let of_endpoints = config.endpoints.values().flat_map(|endpoint| {
            let tokens = endpoint.max_output_tokens.map(|count| count as f64);
            // A delay of zero is allowed.
            [
                ("max-output-tokens", tokens),
                ("retry-delay", endpoint.retry_delay.filter(|&delay| delay != 0.0)),
            ]
        });
        match amounts
            .into_iter()
            .chain(of_endpoints)
            .find(|(_, amount)| amount.is_some_and(|amount| !(amount > 0.0 && amount < 1e15)))
        {
            Some((name, _)) => Err(format!("`{name}` must be a finite number above zero")),
            None => Ok(config),
        }
    }

    /// The settings of a run's tools, which keep keys and this file from its agents.
    pub fn tool_settings(&self, mode: Mode, gate: Arc<Gate>) -> ToolSettings {
        ToolSettings {
            mode,
            gate,
            web: self.web.clone(),
            secret_variables: self.endpoints.values().filter_map(|each| each.key_variable.clone()).collect(),
            secret_paths: Self::path().into_iter().collect(),
            home: home_folder(),
            ..ToolSettings::default()
        }
    }
}

/// The parser's message in a user's terms, with advice for the likeliest misplaced keys.
fn explain(message: &str) -> String {
    let unknown_key = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    match unknown_key {
        Some("base-url" | "key-variable" | "wire") => format!("{message}. That key goes under [endpoints.NAME]"),
        Some("key" | "api-key" | "api_key") => {
            "keys stay out of this file: set OPENAI_API_KEY or ANTHROPIC_API_KEY, or name another variable with \
             `key-variable` under [endpoints.NAME]"
                .to_owned()
        }
        _ => message
            .replace("expected f64", "expected a number of seconds")
            .replace("expected u64", "expected a whole number")
            .replace("expected usize", "expected a whole number"),
    }
}

/// `$XDG_CONFIG_HOME/kinflow`, or `~/.config/kinflow`.
pub fn config_folder() -> Option<PathBuf> {
    user_folder("XDG_CONFIG_HOME", ".config")
}

/// `$XDG_STATE_HOME/kinflow`, or `~/.local/state/kinflow`. It may not exist yet.
pub fn state_folder() -> Option<PathBuf> {
    user_folder("XDG_STATE_HOME", ".local/state")
}

/// A relative path would lead into the project, so it counts as unset.
pub fn home_folder() -> Option<PathBuf> {
    std::env::home_dir().filter(|path| path.is_absolute())
}

fn user_folder(variable: &str, under_home: &str) -> Option<PathBuf> {
    let set = std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    Some(set.or_else(|| Some(home_folder()?.join(under_home)))?.join("kinflow"))
}
