//! An endpoint's key, from a variable or a command, and the headers that carry it.

use std::collections::BTreeMap;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::{Fault, FaultKind};
use crate::agent::secrets::Secrets;
use crate::agent::tools::timeout_awake;
use crate::agent::{EndpointConfig, Wire};

const PLACEHOLDER: &str = "{key}";
const COMMAND_TIME: Duration = Duration::from_secs(60);

pub(crate) struct Credentials {
    pub source: KeySource,
    /// What the command last printed.
    printed: tokio::sync::Mutex<Option<Result<Arc<str>, Fault>>>,
    headers: BTreeMap<String, String>,
    secrets: Arc<Secrets>,
}

pub(crate) enum KeySource {
    None,
    Variable { name: String, key: Option<Arc<str>> },
    Command(String),
}

impl Credentials {
    pub fn new(
        config: &EndpointConfig,
        usual_variables: &[&str],
        variable: &dyn Fn(&str) -> Option<String>,
        secrets: &Arc<Secrets>,
    ) -> Result<Self, String> {
        let usual =
            || usual_variables.iter().find(|name| variable(name).is_some()).or(usual_variables.first());
        let source = match (&config.key_command, config.key_variable.as_deref().or_else(|| usual().copied()))
        {
            (Some(_), _) if config.key_variable.is_some() => {
                return Err("has both `key-variable` and `key-command`: keep one".to_owned());
            }
            (Some(command), _) => KeySource::Command(command.clone()),
            (None, Some(name)) => {
                let key = variable(name).inspect(|key| secrets.add(key));
                KeySource::Variable { name: name.to_owned(), key: key.map(Arc::from) }
            }
            (None, None) => KeySource::None,
        };
        for (name, value) in &config.headers {
            if HeaderName::try_from(name).is_err() || HeaderValue::from_str(value).is_err() {
                return Err(format!("has a header, {name:?}, whose name or value HTTP does not allow"));
            }
            if ["auth", "key", "token", "secret"].iter().any(|word| name.to_lowercase().contains(word)) {
                value.split_whitespace().for_each(|word| secrets.add(word));
            }
        }
        Ok(Self {
            source,
            printed: Default::default(),
            headers: config.headers.clone(),
            secrets: secrets.clone(),
        })
    }

    /// What the user has to look at when the key is wrong.
    pub fn origin(&self) -> &str {
        match &self.source {
            KeySource::Variable { name, .. } => name,
            KeySource::Command(_) => "`key-command` in the config",
            KeySource::None => "`key-variable` in the config",
        }
    }

    pub fn has_key(&self) -> bool {
        matches!(self.source, KeySource::Command(_) | KeySource::Variable { key: Some(_), .. })
    }

    /// The key to send. The command is run again if its last key is the one that was `refused`.
    pub(super) async fn key(&self, refused: Option<&Arc<str>>) -> Result<Option<Arc<str>>, Fault> {
        let command = match &self.source {
            KeySource::None => return Ok(None),
            KeySource::Variable { key, .. } => return Ok(key.clone()),
            KeySource::Command(command) => command,
        };
        // Those who waited for the command share its failure. A later request tries it again.
        let (mut printed, has_waited) = match self.printed.try_lock() {
            Ok(printed) => (printed, false),
            Err(_) => (self.printed.lock().await, true),
        };
        let kept = printed.clone().filter(|printed| match printed {
            Ok(key) => !refused.is_some_and(|refused| Arc::ptr_eq(refused, key)),
            Err(_) => has_waited,
        });
        let key = match kept {
            Some(key) => key,
            None => run(command).await.inspect(|key| self.secrets.add(key)),
        };
        printed.insert(key).clone().map(Some)
    }

    pub(super) fn headers(&self, key: Option<&str>, wire: Wire, is_hosted: bool) -> Result<HeaderMap, Fault> {
        let unsendable = || Fault::new(FaultKind::Fatal, "the key cannot be sent in a header");
        let secret = |text: &str| {
            let mut value = HeaderValue::from_str(text).map_err(|_| unsendable())?;
            value.set_sensitive(true);
            Ok::<_, Fault>(value)
        };
        let mut headers = HeaderMap::new();
        if wire == Wire::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = key.filter(|_| !self.headers.values().any(|value| value.contains(PLACEHOLDER))) {
            let is_api_key = wire == Wire::Messages && self.origin() != "ANTHROPIC_AUTH_TOKEN";
            if is_api_key {
                headers.insert("x-api-key", secret(key)?);
            }
            // Other servers of the Messages wire, such as vLLM, look only here.
            if !(is_api_key && is_hosted) {
                headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
            }
        }
        for (name, value) in &self.headers {
            let name = HeaderName::try_from(name).map_err(|_| unsendable())?;
            headers.insert(name, secret(&value.replace(PLACEHOLDER, key.unwrap_or_default()))?);
        }
        Ok(headers)
    }
}

/// Its output is never quoted, since a key may be in it.
async fn run(command: &str) -> Result<Arc<str>, Fault> {
    let failed = |cause: String| {
        Fault::new(FaultKind::Fatal, format!("`key-command` {cause}. Run it by hand to see why"))
    };
    let mut shell = tokio::process::Command::new("/bin/sh");
    // Not in the workspace, where an agent or a cloned repository could have put a file that it reads.
    shell.args(["-c", command]).current_dir("/").stdin(Stdio::null()).kill_on_drop(true);
    let output = timeout_awake(COMMAND_TIME, shell.output()).await;
    let output = output.ok_or_else(|| failed(format!("took more than {} s", COMMAND_TIME.as_secs())))?;
    let output = output.map_err(|error| failed(format!("did not start: {error}")))?;
    let key = String::from_utf8_lossy(output.stdout.trim_ascii());
    if !output.status.success() {
        Err(failed(format!("failed ({})", output.status)))
    } else if key.is_empty() || !is_key_text(&key) {
        Err(failed("must print the key alone, on one line".to_owned()))
    } else {
        Ok(key.into())
    }
}

pub(super) fn is_key_text(key: &str) -> bool {
    key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ')
}
