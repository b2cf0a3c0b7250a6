//! One provider's server: its address, its key, and what is known of each of its models.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use reqwest::Client;
use serde_json::{Map, Value};
use tokio::time::timeout;
use url::{Host, Url};

use super::body::Body;
use super::credentials::{Credentials, KeySource, is_key_text};
use super::throttle::{OUTAGE_TIME, Throttle};
use super::{Abilities, Fault, FaultKind, Feature, list_of};
use crate::agent::prices::{Prices, maker_of};
use crate::agent::secrets::Secrets;
use crate::agent::{EndpointConfig, ModelSettings, Wire};
use crate::lock;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const MODELS_SHOWN: usize = 8;
/// `{model}` in a base URL, as the parser spells it. Such a URL is the whole address of a request.
const MODEL_IN_PATH: &str = "%7Bmodel%7D";

pub(crate) struct Endpoint {
    pub provider: String,
    pub base_url: Url,
    pub credentials: Credentials,
    wire: Wire,
    pub(super) extra_body: Map<String, Value>,
    max_output_tokens: Option<u64>,
    has_web_search: bool,
    first_retry_delay: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) max_wait: Duration,
    pub(super) prices: Arc<Prices>,
    client: OnceLock<Result<Client, String>>,
    models: Mutex<HashMap<String, Arc<ModelState>>>,
    listed_models: tokio::sync::OnceCell<Option<Vec<String>>>,
}

pub(super) struct ModelState {
    pub throttle: Throttle,
    pub abilities: Mutex<Abilities>,
}

/// What all the endpoints of a router are made with.
pub(crate) struct EndpointSources<'a> {
    pub settings: &'a ModelSettings,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub secrets: &'a Arc<Secrets>,
    pub prices: &'a Arc<Prices>,
}

impl Endpoint {
    /// `flag` is `--base-url`, if this is the run's provider.
    pub fn new(
        provider: &str,
        config: &EndpointConfig,
        flag: Option<&str>,
        EndpointSources { settings, variable, secrets, prices }: &EndpointSources<'_>,
    ) -> Result<Self, String> {
        let (usual, key_variables) = match provider {
            "openai" => (Some(("OPENAI_BASE_URL", "https://api.openai.com/v1")), &["OPENAI_API_KEY"][..]),
            "anthropic" => (
                Some(("ANTHROPIC_BASE_URL", "https://api.anthropic.com")),
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"][..],
            ),
            _ => (None, &[][..]),
        };
        let in_config = |problem: &str| format!("[endpoints.{provider}] in the config {problem}");
        let address =
            flag.map(String::from).or_else(|| variable(usual?.0)).or_else(|| config.base_url.clone());
        let address = address
            .or(usual.map(|(_, url)| url.to_owned()))
            .ok_or_else(|| in_config("needs a `base-url`"))?;
        let base_url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.ok_or_else(|| {
            format!("the base URL of `{provider}` is no http or https address; write it like http://127.0.0.1:8080/v1")
        })?;
        base_url.password().into_iter().for_each(|password| secrets.add(password));
        let usual_wire = match provider {
            "anthropic" => Wire::Messages,
            _ if is_at(&base_url, "api.anthropic.com") => Wire::Messages,
            _ if is_at(&base_url, "api.openai.com") || base_url.path().ends_with("/responses") => {
                Wire::Responses
            }
            _ => Wire::Chat,
        };
        Ok(Self {
            provider: provider.to_owned(),
            base_url,
            credentials: Credentials::new(config, key_variables, variable, secrets)
                .map_err(|problem| in_config(&problem))?,
            wire: config.wire.unwrap_or(usual_wire),
            extra_body: config.body.clone(),
            max_output_tokens: config.max_output_tokens.map(u64::from),
            has_web_search: config.web_search.unwrap_or(true),
            first_retry_delay: config.retry_delay.unwrap_or(FIRST_RETRY_DELAY),
            idle_timeout: settings.idle_timeout,
            max_wait: settings.max_wait,
            prices: Arc::clone(prices),
            client: OnceLock::new(),
            models: Mutex::default(),
            listed_models: Default::default(),
        })
    }

    /// Whether the address is OpenAI's or Anthropic's own, which takes no request without a key.
    pub fn is_hosted(&self) -> bool {
        is_at(&self.base_url, "api.openai.com") || is_at(&self.base_url, "api.anthropic.com")
    }

    pub fn is_openrouter(&self) -> bool {
        is_at(&self.base_url, "openrouter.ai") || self.provider == "openrouter"
    }

    pub(super) fn is_ollama(&self) -> bool {
        self.provider == "ollama" || self.base_url.port() == Some(11434)
    }

    /// Whether the server takes the names of Anthropic's own API, as it does if `model` is one of them.
    pub fn has_anthropic_names(&self, model: &str) -> bool {
        self.wire == Wire::Messages && (self.is_hosted() || model.starts_with("claude-"))
    }

    /// Whether the server is known to hold an answer to a schema, and still let the model call tools.
    pub fn enforces_formats(&self, model: &str) -> bool {
        let is_hosted_model = model.contains("claude-") || maker_of(model).is_some();
        self.is_hosted() || (is_hosted_model && self.abilities(model).wire != Wire::Chat)
    }

    /// The address without a password or a query, either of which may be a secret.
    pub fn shown_address(&self) -> String {
        let path = self.base_url.path().trim_end_matches('/').replace(MODEL_IN_PATH, "{model}");
        format!("{}{path}", self.base_url.origin().ascii_serialization())
    }

    /// Says what is wrong with the key, as far as can be told without sending it.
    pub fn check_key(&self) -> Result<(), String> {
        let (provider, name) = (&self.provider, self.credentials.origin());
        let is_needed = match &self.credentials.source {
            KeySource::Variable { key: Some(key), .. } if !is_key_text(key) => {
                return Err(format!("{name} holds a character that no key has; copy the key again"));
            }
            KeySource::Variable { .. } => {
                self.is_hosted() || !matches!(provider.as_str(), "openai" | "anthropic")
            }
            KeySource::Command(_) | KeySource::None => self.is_hosted(),
        };
        if is_needed && !self.credentials.has_key() {
            return Err(format!(
                "no key for `{provider}`: set {name}, name a server that needs none with --base-url, or use --simulate"
            ));
        }
        Ok(())
    }

    /// What the model takes, as far as is known now.
    pub fn abilities(&self, model: &str) -> Abilities {
        lock(&self.state_of(model).abilities).clone()
    }

    pub fn remove_feature(&self, model: &str, feature: Feature) {
        lock(&self.state_of(model).abilities).remove(feature);
    }

    pub(super) fn state_of(&self, model: &str) -> Arc<ModelState> {
        let new_state = || {
            let abilities = Mutex::new(self.first_abilities(model));
            Arc::new(ModelState { throttle: Throttle::new(self.first_retry_delay, OUTAGE_TIME), abilities })
        };
        lock(&self.models).entry(model.to_owned()).or_insert_with(new_state).clone()
    }

    fn first_abilities(&self, model: &str) -> Abilities {
        let mut abilities = Abilities::new(self.wire, self.max_output_tokens);
        let is_chat = self.wire == Wire::Chat;
        let is_routed_to_claude =
            model.starts_with("anthropic/") || (self.is_openrouter() && model.contains("claude"));
        let lacking = [
            (Feature::WebSearch, !self.has_web_search),
            (Feature::CacheMarks, is_chat && !is_routed_to_claude),
            (Feature::MaxTokensField, self.is_hosted()),
        ];
        lacking.into_iter().filter(|(_, lacks)| *lacks).for_each(|(feature, _)| abilities.remove(feature));
        abilities
    }

    /// Asks for the list of models, which costs nothing. None if the server keeps no such list.
    pub async fn list_models(&self) -> Result<Option<Vec<String>>, String> {
        if self.has_model_in_path() {
            return Ok(None);
        }
        let listing = async {
            let key = self.credentials.key(None).await?;
            let headers = self.credentials.headers(key.as_deref(), self.wire, self.is_hosted())?;
            let mut url = self.url_of(self.wire, "models", "");
            if self.wire == Wire::Messages && self.is_hosted() {
                url.query_pairs_mut().append_pair("limit", "1000");
            }
            let sent = timeout(CONNECT_TIMEOUT, self.client()?.get(url).headers(headers).send()).await;
            let response =
                sent.map_err(|_| Fault::transient("no answer in 10 s"))?.map_err(Fault::of_transport)?;
            let status = response.status().as_u16();
            let body = Body::new(response, CONNECT_TIMEOUT).text().await?;
            match status {
                200 => Ok(serde_json::from_str::<Value>(&body).ok()),
                404 | 405 | 501 => Ok(None),
                // Only the status: the body may quote the key.
                status => Err(Fault::new(FaultKind::of(status, &body), format!("HTTP {status}"))),
            }
        };
        let listing = listing.await.map_err(|fault| self.explain(fault, "").message)?;
        let names = |list: Value| {
            list_of(&list["data"]).iter().filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect()
        };
        Ok(listing.filter(|list| list["has_more"] != true && list["data"].is_array()).map(names))
    }

    /// A sentence on the models that the server has in place of this one, if it lists any.
    pub(super) async fn other_models(&self, model: &str) -> Option<String> {
        let names = self.listed_models.get_or_init(async || self.list_models().await.ok().flatten()).await;
        let names =
            names.clone().filter(|names| !names.is_empty() && !names.iter().any(|name| name == model))?;
        Some(nearest_models(names, model))
    }

    pub(super) fn explain(&self, mut fault: Fault, model: &str) -> Fault {
        let (address, said, name) = (self.shown_address(), &fault.message, self.credentials.origin());
        let example = if self.wire == Wire::Messages { "http://host" } else { "http://host/v1" };
        fault.message = match fault.kind {
            FaultKind::BadKey | FaultKind::Forbidden if !self.credentials.has_key() => {
                format!("{address} wants a key ({said}). Set {name}")
            }
            FaultKind::BadKey => format!("{address} refused the key ({said}). Check {name}"),
            FaultKind::Forbidden => {
                format!("{address} denies access ({said}). Check {name}, and what it may use")
            }
            FaultKind::NotFound => format!(
                "{address} has no model {model:?} ({said}). Check --model or opts.model, and --base-url (as in {example})"
            ),
            FaultKind::QuotaExhausted => {
                format!("the quota at {address} is used up ({said}). Add credit, or use another --model")
            }
            FaultKind::Unreachable => {
                format!("{address} cannot be reached: {said}. Check that it is running, and its address")
            }
            FaultKind::Fatal => format!("cannot use {address}: {said}"),
            _ => return fault,
        };
        fault
    }

    pub(super) fn has_model_in_path(&self) -> bool {
        self.base_url.path().contains(MODEL_IN_PATH)
    }

    pub(super) fn url_of(&self, wire: Wire, route: &str, model: &str) -> Url {
        let path = self.base_url.path().trim_end_matches('/');
        let mut url = self.base_url.clone();
        url.set_path(&if self.has_model_in_path() {
            // A script chooses the name, and must not lead the key to another path.
            let name: String =
                url::form_urlencoded::byte_serialize(model.trim_matches('.').as_bytes()).collect();
            path.replace(MODEL_IN_PATH, &name.replace("%40", "@"))
        } else if wire == Wire::Messages {
            format!("{}/v1/{route}", path.trim_end_matches("/v1/messages").trim_end_matches("/v1"))
        } else {
            format!("{}/{route}", path.trim_end_matches("/chat/completions").trim_end_matches("/responses"))
        });
        url
    }

    pub(super) fn client(&self) -> Result<&Client, Fault> {
        let client = self.client.get_or_init(|| self.build_client());
        client.as_ref().map_err(|cause| Fault::new(FaultKind::Fatal, cause))
    }

    fn build_client(&self) -> Result<Client, String> {
        let mut builder = Client::builder()
            .user_agent(concat!("kinflow/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_TIMEOUT);
        let is_loopback = match self.base_url.host() {
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        };
        if is_loopback {
            builder = builder.no_proxy();
            if self.base_url.scheme() == "http" {
                // Spares reading the system's certificates.
                builder = builder.tls_certs_only([]);
            }
        }
        builder.build().map_err(|error| Fault::of_transport(error).message)
    }
}

/// Regional hosts, such as `eu.api.openai.com`, count too.
fn is_at(url: &Url, domain: &str) -> bool {
    url.host_str()
        .and_then(|host| host.strip_suffix(domain))
        .is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

pub(crate) fn nearest_models(mut names: Vec<String>, model: &str) -> String {
    names.sort_by_cached_key(|name| strsim::levenshtein(name, model));
    let others = names.len().saturating_sub(MODELS_SHOWN);
    names.truncate(MODELS_SHOWN);
    let more = if others > 0 { format!(" and {others} more") } else { String::new() };
    format!("It has: {}{more}", names.join(", ").replace(char::is_control, " "))
}
