//! The settings that say which models are used, where they are, and what they cost.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

use super::Effort;

/// Resolved already: nothing here is overridden by a flag or a variable.
#[derive(Clone, Debug)]
pub struct ModelSettings {
    /// The run's own model, as `PROVIDER:NAME` or an alias.
    pub model: Option<String>,
    /// For the provider of `model` alone.
    pub base_url: Option<String>,
    pub effort: Option<Effort>,
    /// How long a server may send no content.
    pub idle_timeout: Duration,
    /// How long a usage limit is waited for.
    pub max_wait: Duration,
    /// `[endpoints.NAME]`, by provider: `openai`, `anthropic`, or a name of the user's choice.
    pub endpoints: BTreeMap<String, EndpointConfig>,
    /// `[models]`
    pub aliases: BTreeMap<String, String>,
    /// `[prices.MODEL]`, by `PROVIDER:NAME` or `NAME`.
    pub prices: BTreeMap<String, Price>,
}

impl Default for ModelSettings {
    fn default() -> Self {
        Self {
            model: None,
            base_url: None,
            effort: None,
            // Reasoning models are silent for minutes before their first word.
            idle_timeout: Duration::from_secs(300),
            max_wait: Duration::from_secs(6 * 60 * 60),
            endpoints: BTreeMap::new(),
            aliases: BTreeMap::new(),
            prices: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "`[endpoints.NAME]`"))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct EndpointConfig {
    /// Whose API the server has. `openai`, the default, is chat completions.
    pub wire: Option<Wire>,
    /// `http://host/v1` for OpenAI's APIs, `http://host` for Anthropic's. With `{model}` in it, it is the
    /// whole address of a request. A new provider needs it.
    pub base_url: Option<String>,
    /// The environment variable that holds the key. Commands never see it.
    pub key_variable: Option<String>,
    /// A command that prints the key, run by `/bin/sh` in `/`. It is run again when the server refuses that key.
    pub key_command: Option<String>,
    /// Sent with each request. `{key}` in a value stands for the key, which is then in no other header.
    pub headers: BTreeMap<String, String>,
    /// Merged into the body of each request, over kinflow's own fields.
    pub body: Map<String, Value>,
    /// The most tokens that one reply may have: by default 64,000 on Anthropic's API, and the server's own
    /// limit on the others.
    pub max_output_tokens: Option<NonZeroU64>,
    /// The seconds before the first retry, 0.5 by default. Later waits are multiples of it.
    #[cfg_attr(test, schemars(with = "Option<f64>"))]
    #[serde(deserialize_with = "seconds")]
    pub retry_delay: Option<Duration>,
    /// False keeps the provider's own web search from agents.
    pub web_search: Option<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize, serde::Serialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub enum Wire {
    #[serde(rename = "openai", alias = "chat")]
    Chat,
    #[serde(rename = "responses")]
    Responses,
    #[serde(rename = "anthropic", alias = "messages")]
    Messages,
}

/// In dollars a million tokens. Cached tokens with no price of their own cost what `input` does.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "`[prices.MODEL]`"))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Price {
    pub input: Rate,
    pub output: Rate,
    pub cache_write: Option<Rate>,
    pub cache_read: Option<Rate>,
    /// In dollars a thousand searches.
    pub web_search: Option<Rate>,
}

#[derive(Clone, Copy, Debug)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Rate(pub f64);

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Option::<f64>::deserialize(deserializer) {
            Ok(Some(dollars)) if (0.0..1e9).contains(&dollars) => Ok(Self(dollars)),
            Ok(None) => Err(D::Error::custom("a price needs both `input` and `output`")),
            _ => Err(D::Error::custom("a price is a number of dollars, zero or more")),
        }
    }
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    let delay =
        f64::deserialize(deserializer).ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    delay.map(Some).ok_or_else(|| D::Error::custom("`retry-delay` is a number of seconds, zero or more"))
}
