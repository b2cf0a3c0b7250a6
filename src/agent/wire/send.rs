//! Sends a request until its reply is whole, or no retry can help.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use reqwest::header::CONTENT_TYPE;
use reqwest::{RequestBuilder, Response};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::body::{Body, Listener, silence};
use super::credentials::KeySource;
use super::endpoint::ModelState;
use super::limit::clock_time;
use super::reply::stated_cost;
use super::throttle::Next;
use super::{Completion, Endpoint, Fault, FaultKind, Query, wait_out_limit};
use crate::agent::tools::{ToolContext, timeout_awake};
use crate::agent::{Progress, Supervisor, Usage};
use crate::lock;

const STALE_CONNECTION_TIME: Duration = Duration::from_secs(1);
/// A limit that is still there after its named end, time after time, has named no real end.
const LIMITS_IN_A_ROW: u32 = 4;
const BYTES_PER_TOKEN: usize = 4;

/// The agent that a request is made for.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub supervisor: &'a dyn Supervisor,
    pub context: &'a ToolContext,
}

/// Why a query got no reply.
pub(crate) enum Failure {
    /// The server refused a part of it, which the model's abilities now leave out.
    Narrowed,
    CapReached,
    /// With the prose that had arrived.
    Fault(Fault, String),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault, String::new())
    }
}

#[derive(Serialize)]
struct RequestBody {
    #[serde(flatten)]
    fields: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tools: Vec<Box<RawValue>>,
}

/// One try. What it used is reported however it ends, also when the agent is stopped in mid-reply.
struct Attempt<'a> {
    endpoint: &'a Endpoint,
    model: &'a str,
    supervisor: &'a dyn Supervisor,
    completion: Completion,
}

impl Drop for Attempt<'_> {
    fn drop(&mut self) {
        let (Endpoint { provider, base_url, prices, .. }, model) = (self.endpoint, self.model);
        let Completion { mut usage, searches, .. } = self.completion;
        if usage != Usage::default() {
            usage.cost_usd =
                usage.cost_usd.or_else(|| prices.cost(provider, Some(base_url), model, usage, searches));
            self.supervisor.report(Progress::Model(&format!("{provider}:{model}")));
            self.supervisor.report(Progress::Usage(usage));
        }
    }
}

impl Endpoint {
    /// `on_reply` is called once the model has read the prompt, unless its whole reply comes with that.
    pub async fn complete(
        &self,
        query: &Query<'_>,
        caller: Caller<'_>,
        on_reply: &(dyn Fn() + Sync),
    ) -> Result<Completion, Failure> {
        let (state, supervisor) = (self.state_of(query.model), caller.supervisor);
        let mut ticket = state.throttle.ticket();
        let ended = |reason| {
            Fault::new(FaultKind::Fatal, format!("the model server at {} {reason}", self.shown_address()))
        };
        let (mut refused_key, mut limits, mut waited) = (None, 0, Duration::ZERO);
        loop {
            if let Some((end, cause)) = state.throttle.limit() {
                waited += Duration::try_from(end.duration_since(Timestamp::now())).unwrap_or_default();
                if waited > self.max_wait {
                    let (end, most) = (clock_time(end), self.max_wait.as_secs_f64());
                    let advice = format!("That is past --max-wait ({most} s): resume then, or raise it");
                    return Err(ended(format!("has a usage limit until {end} ({cause}). {advice}")).into());
                }
                wait_out_limit(end, &format!("usage limit ({cause})"), caller).await;
            }
            ticket
                .wait_for_turn(|delay, cause| supervisor.report(Progress::Waiting { delay, cause }))
                .await
                .map_err(ended)?;
            supervisor.before_request().await.map_err(|_| Failure::CapReached)?;
            if state.throttle.limit().is_some() {
                ticket.withdraw();
                continue;
            }
            if *lock(&state.abilities) != *query.abilities {
                return Err(Failure::Narrowed);
            }
            let key =
                self.credentials.key(refused_key.as_ref()).await.map_err(|fault| self.explain(fault, ""))?;
            let mut attempt =
                Attempt { endpoint: self, model: query.model, supervisor, completion: Completion::default() };
            let sent = self
                .send(query, key.as_deref(), &mut attempt.completion, Listener { supervisor, on_reply })
                .await;
            let completion = attempt.into_completion();
            let Err(mut fault) = sent else {
                ticket.answered();
                return Ok(completion);
            };
            if let Some(key) = key.as_deref().filter(|key| key.len() >= 6) {
                fault.message = fault.message.replace(key, "[key]");
            }
            if let Some(end) = fault.limit_end.filter(|_| limits < LIMITS_IN_A_ROW) {
                limits += 1;
                state.throttle.set_limit(end, fault.message);
                ticket.withdraw();
            } else if self.may_renew_key(&fault, refused_key.as_ref()) {
                refused_key = key;
                ticket.withdraw();
            } else if fault.kind.is_retried() {
                match ticket.failed(&fault) {
                    Next::RetryIn(delay, cause) => {
                        supervisor.report(Progress::Waiting { delay, cause: &cause });
                        tokio::time::sleep(delay).await;
                        // A key may expire in any long wait.
                        refused_key = None;
                    }
                    Next::GiveUp(tries) => {
                        fault.message = format!("{}, after {tries} tries", fault.message);
                        return Err(Failure::Fault(fault, completion.message.text));
                    }
                    Next::EndTheRun(reason) => return Err(ended(reason).into()),
                }
            } else {
                ticket.answered();
                return Err(self.refusal(&state, query, fault, completion.message.text).await);
            }
        }
    }

    fn may_renew_key(&self, fault: &Fault, refused_before: Option<&Arc<str>>) -> bool {
        let has_command = matches!(self.credentials.source, KeySource::Command(_));
        fault.kind == FaultKind::BadKey && has_command && refused_before.is_none()
    }

    async fn refusal(&self, state: &ModelState, query: &Query<'_>, fault: Fault, partial: String) -> Failure {
        if lock(&state.abilities).learn(query, &fault) {
            return Failure::Narrowed;
        }
        let mut fault = self.explain(fault, query.model);
        if fault.kind == FaultKind::NotFound
            && let Some(others) = self.other_models(query.model).await
        {
            fault.message = format!("{}. {others}", fault.message);
        }
        Failure::Fault(fault, partial)
    }

    async fn send(
        &self,
        query: &Query<'_>,
        key: Option<&str>,
        completion: &mut Completion,
        listener: Listener<'_>,
    ) -> Result<(), Fault> {
        let (wire, protocol) = (query.abilities.wire, query.abilities.wire.protocol());
        let body = self.body_of(query);
        let sent_bytes = body.len();
        let request = self.client()?.post(self.url_of(wire, protocol.route(), query.model));
        let headers = self.credentials.headers(key, wire, self.is_hosted())?;
        let request = request.header(CONTENT_TYPE, "application/json").headers(headers).body(body);
        let response = timeout_awake(self.idle_timeout, send_past_stale_connection(request)).await;
        let response = response.ok_or_else(|| silence(self.idle_timeout))?.map_err(Fault::of_transport)?;
        // LiteLLM's figure, which is zero where it does not know the price or the reply is yet to come.
        let header = response.headers().get("x-litellm-response-cost").and_then(|cost| cost.to_str().ok());
        let cost = stated_cost(&serde_json::json!({"cost": header})).filter(|cost| f64::from(*cost) > 0.0);
        Body::new(response, self.idle_timeout)
            .decode(protocol.decoder().as_mut(), completion, listener)
            .await?;
        completion.usage.cost_usd = completion.usage.cost_usd.or(cost);
        let read = completion.usage.input_tokens;
        if (completion.is_from_ollama || self.is_ollama()) && (1..query.fewest_tokens()).contains(&read) {
            completion.message.text.clear();
            let cause = format!(
                "Ollama cut the prompt to {read} tokens to fit its context, so the model did not see all of it. \
                 Start Ollama with a larger OLLAMA_CONTEXT_LENGTH"
            );
            return Err(Fault::new(FaultKind::PromptCut, cause));
        }
        estimate_missing_counts(sent_bytes, query, completion);
        Ok(())
    }

    fn body_of(&self, query: &Query<'_>) -> Vec<u8> {
        let protocol = query.abilities.wire.protocol();
        let is_replaced = self.extra_body.contains_key("tools");
        let tools = if is_replaced { Vec::new() } else { protocol.tools(query) };
        let mut body = RequestBody { fields: protocol.body(query), tools };
        if let Some(fields) = body.fields.as_object_mut() {
            if self.has_model_in_path() {
                fields.shift_remove("model");
            }
            merge(fields, &self.extra_body);
        }
        serde_json::to_vec(&body).unwrap_or_default()
    }
}

impl Attempt<'_> {
    fn into_completion(mut self) -> Completion {
        let Completion { usage, searches, .. } = self.completion;
        std::mem::replace(&mut self.completion, Completion { usage, searches, ..Completion::default() })
    }
}

fn merge(fields: &mut Map<String, Value>, extra: &Map<String, Value>) {
    for (name, value) in extra {
        match (fields.get_mut(name), value) {
            (Some(Value::Object(inner)), Value::Object(extra)) => merge(inner, extra),
            _ => _ = fields.insert(name.clone(), value.clone()),
        }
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

/// For a server that counts no tokens, so that the caps still hold.
fn estimate_missing_counts(sent_bytes: usize, query: &Query<'_>, completion: &mut Completion) {
    let tokens = |bytes: usize| bytes.div_ceil(BYTES_PER_TOKEN) as u64;
    let Completion { message, usage, .. } = completion;
    if usage.input_tokens == 0 {
        usage.input_tokens = tokens(sent_bytes.saturating_sub(query.media_bytes()));
    }
    if usage.output_tokens == 0 {
        let arguments: usize = message.calls.iter().map(|call| call.arguments.len()).sum();
        usage.output_tokens = tokens(message.text.len() + arguments);
    }
}
