//! One provider's server: its address and key, and sending it a request until it answers.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Response};
use tokio::time::timeout;
use url::{Host, Url};

use super::body::{Body, unless_silent};
use super::throttle::{Next, Throttle};
use super::{Completion, Decoder, Fault, FaultKind, Query, anthropic, openai};
use crate::agent::{EndpointConfig, Progress, Supervisor, Usage, Wire};
use crate::lock;

const FIRST_RETRY_DELAY: Duration = Duration::from_millis(500);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const STALE_CONNECTION_TIME: Duration = Duration::from_secs(1);
const BYTES_PER_TOKEN: usize = 4;

pub(crate) struct Endpoint {
    pub provider: String,
    pub wire: Wire,
    pub base_url: Url,
    /// Whether the address is the provider's own, which takes no request without a key.
    pub is_hosted: bool,
    pub key_variable: Option<String>,
    pub key: Option<String>,
    max_output_tokens: Option<u64>,
    first_retry_delay: Duration,
    idle_timeout: Duration,
    client: OnceLock<Result<Client, String>>,
    throttles: Mutex<HashMap<String, Arc<Throttle>>>,
}

/// A request that failed for good, with the prose that had arrived.
pub(crate) type Failure = (Fault, String);

impl Endpoint {
    /// `flag` is `--base-url`, if this is the run's provider.
    pub fn new(
        provider: &str,
        config: &EndpointConfig,
        flag: Option<&str>,
        idle_timeout: Duration,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let (own_wire, hosted, url_variable, key_variables) = match provider {
            "openai" => (
                Some(Wire::Chat),
                Some("https://api.openai.com/v1"),
                "OPENAI_BASE_URL",
                &["OPENAI_API_KEY"][..],
            ),
            "anthropic" => (
                Some(Wire::Messages),
                Some("https://api.anthropic.com"),
                "ANTHROPIC_BASE_URL",
                &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"][..],
            ),
            _ => (None, None, "", &[][..]),
        };
        let address = flag.map(String::from).or_else(|| hosted.and_then(|_| variable(url_variable)));
        let address = address.or_else(|| config.base_url.clone()).or(hosted.map(String::from));
        let address =
            address.ok_or_else(|| format!("[endpoints.{provider}] in the config needs a `base-url`"))?;
        let base_url = Url::parse(&address).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base_url = base_url.ok_or_else(|| {
            format!("the base URL of `{provider}` is no http or https address; write it like http://127.0.0.1:8080/v1")
        })?;
        let usual = || key_variables.iter().find(|name| variable(name).is_some()).or(key_variables.first());
        let key_variable = config.key_variable.clone().or_else(|| usual().map(|name| name.to_string()));
        Ok(Self {
            provider: provider.to_owned(),
            wire: config.wire.or(own_wire).unwrap_or(Wire::Chat),
            is_hosted: matches!(base_url.host_str(), Some("api.openai.com" | "api.anthropic.com")),
            base_url,
            key: key_variable.as_deref().and_then(variable),
            key_variable,
            max_output_tokens: config.max_output_tokens.map(u64::from),
            first_retry_delay: config.retry_delay.unwrap_or(FIRST_RETRY_DELAY),
            idle_timeout,
            client: OnceLock::new(),
            throttles: Mutex::default(),
        })
    }

    /// The address without a password or a query, either of which may be a secret.
    pub fn shown_address(&self) -> String {
        format!(
            "{}{}",
            self.base_url.origin().ascii_serialization(),
            self.base_url.path().trim_end_matches('/')
        )
    }

    /// Says what is wrong with the key, as far as can be told without sending it.
    pub fn check_key(&self) -> Result<(), String> {
        let (provider, name) =
            (&self.provider, self.key_variable.as_deref().unwrap_or("`key-variable` in the config"));
        let is_usual = matches!(provider.as_str(), "openai" | "anthropic");
        match &self.key {
            None if self.is_hosted || (self.key_variable.is_some() && !is_usual) => Err(format!(
                "no key for `{provider}`: set {name}, name a server that needs none with --base-url, or use --simulate"
            )),
            Some(key) if !key.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') => {
                Err(format!("{name} holds a character that no key has; copy the key again"))
            }
            _ => Ok(()),
        }
    }

    /// Sends the query until the reply is whole, or no retry can help. Every try adds to `usage`.
    pub async fn complete(
        &self,
        query: &Query<'_>,
        usage: &mut Usage,
        supervisor: &dyn Supervisor,
    ) -> Result<Completion, Failure> {
        let throttle = self.throttle(query.model);
        let mut ticket = throttle.ticket();
        let ended = |reason| {
            (
                Fault::new(
                    FaultKind::Fatal,
                    format!("the model server at {} {reason}", self.shown_address()),
                ),
                String::new(),
            )
        };
        loop {
            let on_pause =
                |delay| supervisor.report(Progress::Waiting { delay, cause: "the provider is busy" });
            ticket.take_off(on_pause).await.map_err(ended)?;
            let mut completion = Completion::default();
            let sent = self.send(query, &mut completion, supervisor).await;
            if completion.usage.total() > 0 {
                *usage += completion.usage;
                supervisor.report(Progress::Usage(completion.usage));
            }
            let Err(mut fault) = sent else {
                ticket.answered();
                return Ok(completion);
            };
            if let Some(key) = self.key.as_ref().filter(|key| key.len() >= 6) {
                fault.message = fault.message.replace(key, "[key]");
            }
            if !fault.kind.is_retried() {
                ticket.answered();
                return Err((self.explain(fault, query.model), completion.message.text));
            }
            match ticket.failed(&fault) {
                Next::RetryIn(delay) => {
                    supervisor.report(Progress::Waiting { delay, cause: &fault.message });
                    tokio::time::sleep(delay).await;
                }
                Next::GiveUp(tries) => {
                    fault.message = format!("{}, after {tries} tries", fault.message);
                    return Err((fault, completion.message.text));
                }
                Next::EndTheRun(reason) => return Err(ended(reason)),
            }
        }
    }

    /// Asks for the list of models, which costs nothing. None if the server keeps no such list.
    pub async fn list_models(&self) -> Result<Option<Vec<String>>, String> {
        let listing = async {
            let sent = self.client()?.get(self.url_of("models")).send().await;
            let response = sent.map_err(Fault::of_transport)?;
            let status = response.status().as_u16();
            let body = Body { response, idle_timeout: self.idle_timeout }.text().await?;
            match status {
                200 => Ok(serde_json::from_str::<serde_json::Value>(&body).ok()),
                404 | 405 | 501 => Ok(None),
                // Only the status: the body may quote the key.
                status => Err(Fault::new(FaultKind::of(status, &body), format!("HTTP {status}"))),
            }
        };
        let listing = timeout(CONNECT_TIMEOUT, listing)
            .await
            .unwrap_or_else(|_| Err(Fault::transient("no answer in 10 s")));
        let listing =
            listing.map_err(|fault| self.explain(fault, "").message)?.filter(|list| list["has_more"] != true);
        let names = |models: &Vec<serde_json::Value>| {
            models.iter().filter_map(|model| Some(model["id"].as_str()?.to_owned())).collect()
        };
        Ok(listing.and_then(|list| list["data"].as_array().map(names)))
    }

    fn explain(&self, mut fault: Fault, model: &str) -> Fault {
        let (address, said) = (self.shown_address(), &fault.message);
        let name = self.key_variable.as_deref().unwrap_or("`key-variable` in the config");
        let example = if self.wire == Wire::Chat { "http://host/v1" } else { "http://host" };
        fault.message = match fault.kind {
            FaultKind::BadKey | FaultKind::Forbidden if self.key.is_none() => {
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

    fn throttle(&self, model: &str) -> Arc<Throttle> {
        let mut throttles = lock(&self.throttles);
        throttles
            .entry(model.to_owned())
            .or_insert_with(|| Arc::new(Throttle::new(self.first_retry_delay)))
            .clone()
    }

    fn url_of(&self, route: &str) -> Url {
        let path = self.base_url.path().trim_end_matches('/');
        let mut url = self.base_url.clone();
        url.set_path(&match self.wire {
            Wire::Chat | Wire::Responses => format!("{}/{route}", path.trim_end_matches("/chat/completions")),
            Wire::Messages => {
                format!("{}/v1/{route}", path.trim_end_matches("/v1/messages").trim_end_matches("/v1"))
            }
        });
        url
    }

    fn client(&self) -> Result<&Client, Fault> {
        let client = self.client.get_or_init(|| self.build_client());
        client.as_ref().map_err(|cause| Fault::new(FaultKind::Fatal, cause))
    }

    fn build_client(&self) -> Result<Client, String> {
        let secret = |text: &str| {
            let mut value = HeaderValue::from_str(text).map_err(|_| "the key cannot be sent in a header")?;
            value.set_sensitive(true);
            Ok::<_, String>(value)
        };
        let mut headers = HeaderMap::new();
        if self.wire == Wire::Messages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = &self.key {
            let is_token = self.key_variable.as_deref() == Some("ANTHROPIC_AUTH_TOKEN");
            if self.wire == Wire::Messages && !is_token {
                headers.insert("x-api-key", secret(key)?);
            }
            // Other servers of the messages wire, such as vLLM, look only here.
            if self.wire == Wire::Chat || is_token || !self.is_hosted {
                headers.insert(AUTHORIZATION, secret(&format!("Bearer {key}"))?);
            }
        }
        let mut builder = Client::builder()
            .user_agent(concat!("kinflow/", env!("CARGO_PKG_VERSION")))
            .default_headers(headers)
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

    async fn send(
        &self,
        query: &Query<'_>,
        completion: &mut Completion,
        supervisor: &dyn Supervisor,
    ) -> Result<(), Fault> {
        let (route, body, mut decoder): (_, _, Box<dyn Decoder>) = match self.wire {
            Wire::Chat | Wire::Responses => {
                let field = if self.is_hosted { "max_completion_tokens" } else { "max_tokens" };
                let body = openai::body(query, self.max_output_tokens.map(|tokens| (field, tokens)));
                ("chat/completions", body, Box::<openai::ChatDecoder>::default())
            }
            Wire::Messages => (
                "messages",
                anthropic::body(query, self.max_output_tokens),
                Box::<anthropic::MessagesDecoder>::default(),
            ),
        };
        let sent_bytes = body.len();
        let request =
            self.client()?.post(self.url_of(route)).header(CONTENT_TYPE, "application/json").body(body);
        let response = unless_silent(self.idle_timeout, send_past_stale_connection(request)).await?;
        Body { response, idle_timeout: self.idle_timeout }
            .decode(decoder.as_mut(), completion, supervisor)
            .await?;
        if completion.usage.total() == 0 {
            completion.usage = estimate(sent_bytes, completion);
        }
        Ok(())
    }
}

/// A kept connection that the server was already closing fails at once, before any reply. llama.cpp
/// closes one after every stream. That says nothing of the server's health, so it earns no backoff.
async fn send_past_stale_connection(request: RequestBuilder) -> reqwest::Result<Response> {
    let (began, again) = (Instant::now(), request.try_clone());
    match (request.send().await, again) {
        (Err(error), Some(again)) if !error.is_connect() && began.elapsed() < STALE_CONNECTION_TIME => {
            again.send().await
        }
        (sent, _) => sent,
    }
}

/// For a server that counts no tokens, so that `--max-tokens` still holds.
fn estimate(sent_bytes: usize, completion: &Completion) -> Usage {
    let arguments: usize = completion.message.calls.iter().map(|call| call.arguments.len()).sum();
    let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
    Usage {
        input_tokens: tokens(sent_bytes),
        output_tokens: tokens(completion.message.text.len() + arguments),
        ..Usage::default()
    }
}
