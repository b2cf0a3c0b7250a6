//! The user's `config.toml`. Nothing in it is ever read from a project.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::PathBuf;

use serde::Deserialize;
use toml::de::{DeTable, DeValue, Deserializer};

use super::Choices;
use crate::agent::mcp::McpServerConfig;
use crate::agent::tools::{CommandSettings, WebSettings};
use crate::agent::{EndpointConfig, Price, config_folder};
use crate::frontend::suggestion;

#[derive(Default)]
pub struct Config {
    /// The keys at the top of the file.
    pub choices: Choices,
    pub tables: Tables,
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Tables {
    pub commands: CommandSettings,
    /// By provider: `openai`, `anthropic`, or a name of the user's choice.
    pub endpoints: BTreeMap<String, EndpointConfig>,
    pub mcp: BTreeMap<String, McpServerConfig>,
    /// Aliases, such as `haiku = "openai:qwen3:8b"`.
    pub models: BTreeMap<String, String>,
    /// By `PROVIDER:NAME` or `NAME`.
    pub prices: BTreeMap<String, Price>,
    pub web: WebSettings,
}

const TABLES: [&str; 6] = ["commands", "endpoints", "mcp", "models", "prices", "web"];

pub fn config_path() -> Option<PathBuf> {
    Some(config_folder()?.join("config.toml"))
}

impl Config {
    /// The defaults, where the user has no file.
    pub fn load() -> Result<Self, String> {
        let Some(path) = config_path() else { return Ok(Self::default()) };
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
        let at_line = |span: Option<Range<usize>>, message: String| {
            let before = span.and_then(|span| text.get(..span.start)).unwrap_or_default();
            format!("line {}: {message}", before.matches('\n').count() + 1)
        };
        let explained = |error: toml::de::Error| at_line(error.span(), explain(error.message()));
        let document = DeTable::parse(text).map_err(explained)?;
        let mut choices = Choices::default();
        for (key, value) in
            document.get_ref().iter().filter(|(key, _)| !TABLES.contains(&key.get_ref().as_ref()))
        {
            choose(&mut choices, key.get_ref(), value.get_ref())
                .map_err(|message| at_line(Some(key.span()), message))?;
        }
        Ok(Self { choices, tables: Tables::deserialize(Deserializer::from(document)).map_err(explained)? })
    }
}

fn choose(choices: &mut Choices, key: &str, value: &DeValue<'_>) -> Result<(), String> {
    if let Some(advice) = advice_on_misplaced(key) {
        return Err(advice);
    }
    let text = match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            i64::from_str_radix(number.as_str(), number.radix()).ok().map(|n| n.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        _ => None,
    };
    match choices.set(key, text.as_deref().unwrap_or_default()) {
        Some(Ok(())) if text.is_none() => Err(format!("`{key}`: give a text in quotes")),
        Some(result) => result.map_err(|advice| format!("`{key}`: {advice}")),
        None => {
            let keys: Vec<_> = config_keys().collect();
            let known = keys.iter().map(String::as_str).chain(TABLES);
            Err(format!("there is no key `{key}`; {}", suggestion(key, known, "the keys are")))
        }
    }
}

/// The keys that may stand at the top of the file.
pub fn config_keys() -> impl Iterator<Item = String> {
    Choices::keys().filter(|key| advice_on_misplaced(key).is_none())
}

fn advice_on_misplaced(key: &str) -> Option<String> {
    match key {
        "base-url" | "key-variable" | "key-command" | "wire" => Some(format!("`{key}` goes under [endpoints.NAME]")),
        "key" | "api-key" | "api_key" => Some(
            "keys stay out of this file: set OPENAI_API_KEY or ANTHROPIC_API_KEY, or name another variable with \
             `key-variable` under [endpoints.NAME]"
                .to_owned(),
        ),
        _ => None,
    }
}

/// The parser's message in a user's terms.
fn explain(message: &str) -> String {
    let unknown_key = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
    unknown_key.and_then(advice_on_misplaced).unwrap_or_else(|| {
        message
            .replace("expected f64", "expected a number")
            .replace("expected a nonzero u64", "expected a whole number above zero")
    })
}
