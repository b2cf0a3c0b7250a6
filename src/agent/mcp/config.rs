//! A server's definition, as the user's config or a project's `.mcp.json` gives it.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The default of the official SDKs. It starts again with each progress notification.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

/// One MCP server. In its texts, `${NAME}` and `${NAME:-default}` stand for variables.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(with = "ServerFields", title = "`[mcp.NAME]`"))]
#[serde(try_from = "ServerFields")]
pub struct McpServerConfig {
    pub(super) transport: Transport,
    /// For the start, and for each call.
    pub(super) timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub(super) enum Transport {
    Stdio {
        command: String,
        args: Vec<String>,
        env: BTreeMap<String, String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        cwd: Option<PathBuf>,
    },
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(inline))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub(super) struct ServerFields {
    /// The program. It runs unconfined.
    command: Option<String>,
    args: Vec<String>,
    /// Added to its environment, which otherwise lacks the user's keys and tokens.
    env: BTreeMap<String, String>,
    /// The default is the workspace, also for an agent in a worktree.
    cwd: Option<PathBuf>,
    /// For streamable HTTP, in place of `command`. Redirects are not followed, and there is no OAuth sign-in.
    url: Option<String>,
    headers: BTreeMap<String, String>,
    /// Seconds for the start, and for a call with no progress: 60 by default.
    timeout: Option<f64>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum DefinitionError {
    #[error("an MCP server needs either `command` or `url`")]
    NeedsOneTransport,
    #[error("`headers` goes with `url`; give a `command` its secrets in `env`")]
    HeadersWithCommand,
    #[error("`args`, `env` and `cwd` go with `command`; give a `url` its secrets in `headers`")]
    ProcessFieldsWithUrl,
    #[error("`timeout` must be a number of seconds above zero")]
    BadTimeout,
}

impl TryFrom<ServerFields> for McpServerConfig {
    type Error = DefinitionError;

    fn try_from(fields: ServerFields) -> Result<Self, DefinitionError> {
        let ServerFields { command, args, env, cwd, url, headers, timeout } = fields;
        let [command, url] = [command, url].map(|text| text.filter(|text| !text.trim().is_empty()));
        let transport = match (command, url) {
            (Some(_), None) if !headers.is_empty() => return Err(DefinitionError::HeadersWithCommand),
            (Some(command), None) => Transport::Stdio { command, args, env, cwd },
            (None, Some(url)) if args.is_empty() && env.is_empty() && cwd.is_none() => {
                Transport::Http { url, headers }
            }
            (None, Some(_)) => return Err(DefinitionError::ProcessFieldsWithUrl),
            _ => return Err(DefinitionError::NeedsOneTransport),
        };
        let timeout = match timeout {
            None => DEFAULT_TIMEOUT,
            Some(seconds) if seconds > 0.0 && seconds < 1e9 => Duration::from_secs_f64(seconds),
            Some(_) => return Err(DefinitionError::BadTimeout),
        };
        Ok(Self { transport, timeout })
    }
}

impl McpServerConfig {
    pub(super) fn given_values(&self) -> impl Iterator<Item = &String> {
        let (Transport::Stdio { env: values, .. } | Transport::Http { headers: values, .. }) =
            &self.transport;
        values.values()
    }

    /// The program or the host. Arguments and the rest of an address may hold keys.
    pub(super) fn summary(&self) -> String {
        match &self.transport {
            Transport::Stdio { command, .. } => command.clone(),
            Transport::Http { url, .. } => url::Url::parse(url)
                .map_or_else(|_| "an address".to_owned(), |url| url.origin().ascii_serialization()),
        }
    }
}

/// Fills in variables, and remembers their values so that no error shows them.
pub(super) struct Variables<'a> {
    lookup: &'a (dyn Fn(&str) -> Option<String> + Sync),
    pub used_values: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("it needs the variable {0}, which is not set")]
pub(super) struct UnsetVariable(String);

impl<'a> Variables<'a> {
    pub fn new(lookup: &'a (dyn Fn(&str) -> Option<String> + Sync)) -> Self {
        Self { lookup, used_values: Vec::new() }
    }

    pub fn expand(&mut self, mut text: &str) -> Result<String, UnsetVariable> {
        let mut expanded = String::new();
        while let Some((before, after)) = text.split_once("${")
            && let Some((reference, rest)) = after.split_once('}')
        {
            let (name, default) =
                reference.split_once(":-").map_or((reference, None), |(name, default)| (name, Some(default)));
            let value = (self.lookup)(name).filter(|value| !value.is_empty() || default.is_none());
            expanded += before;
            expanded += value.as_deref().or(default).ok_or_else(|| UnsetVariable(name.to_owned()))?;
            self.used_values.extend(value);
            text = rest;
        }
        Ok(expanded + text)
    }
}
