//! What a failed request means: whether to send it again, give up on the agent, or end the run.

use std::time::Duration;

use jiff::Timestamp;
use reqwest::header::HeaderMap;
use serde_json::Value;

use super::limit::{LONGEST_RETRY_WAIT, end_in_headers, limit_end, retry_after};

const LONGEST_MESSAGE: usize = 500;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultKind {
    /// A server error, a cut stream or silence.
    Transient,
    /// No connection could be made, which no prompt is to blame for.
    Unreachable,
    /// The server, or a gateway before it, says that it is down.
    Unavailable,
    /// Transient, and helped by sending fewer requests at once.
    Overloaded,
    RateLimited,
    ContextFull,
    /// The server will never take this request, but may take others.
    Rejected,
    /// The server replied to a part of the prompt, and did not say so.
    PromptCut,
    BadKey,
    /// The key is known, but may not do this, or not from here.
    Forbidden,
    /// The server has no such model, or no such address.
    NotFound,
    QuotaExhausted,
    /// Anything else that every request would meet.
    Fatal,
}

#[derive(Clone, Debug)]
pub(crate) struct Fault {
    pub kind: FaultKind,
    pub message: String,
    pub retry_after: Option<Duration>,
    /// When a spent allowance is renewed, if the server says so.
    pub limit_end: Option<Timestamp>,
}

impl FaultKind {
    pub fn is_retried(self) -> bool {
        matches!(
            self,
            Self::Transient | Self::Unreachable | Self::Unavailable | Self::Overloaded | Self::RateLimited
        )
    }

    pub fn ends_the_run(self) -> bool {
        matches!(self, Self::BadKey | Self::Forbidden | Self::NotFound | Self::QuotaExhausted | Self::Fatal)
    }

    /// Providers agree on few codes, so the words of `text` count too.
    pub fn of(status: u16, text: &str) -> Self {
        let text = text.to_lowercase();
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
        let is_missing =
            says(&["not found", "does not exist", "invalid model", "unknown model", "not a valid model"]);
        // Gemini words a limit for each minute just as OpenAI words an empty account.
        let is_spent = says(&["exceeded your current quota"]) && !says(&["resource_exhausted"]);
        match status {
            401 => Self::BadKey,
            403 if says(&["expired"]) => Self::BadKey,
            // OpenRouter holds credit back for the requests in flight, and frees it as they end.
            402 if says(&["in_flight_budget_exhausted"]) => Self::RateLimited,
            402 => Self::QuotaExhausted,
            _ if is_spent || says(QUOTA) => Self::QuotaExhausted,
            403 if says(&["flagged", "moderation"]) => Self::Rejected,
            403 => Self::Forbidden,
            404 | 405 => Self::NotFound,
            300..400 | 407 => Self::Fatal,
            // One request that is larger than a whole minute's allowance can never pass.
            429 if says(&["request too large"]) => Self::ContextFull,
            429 => Self::RateLimited,
            413 => Self::ContextFull,
            408 | 409 | 425 | 499 => Self::Transient,
            400..500 if says(CONTEXT) => Self::ContextFull,
            400..500 if says(&["invalid_api_key", "api key not valid", "incorrect api key"]) => Self::BadKey,
            400..500 if says(&["model_not_found"]) || (is_missing && says(&["model"])) => Self::NotFound,
            400..500 => Self::Rejected,
            // llama.cpp, for a picture that its model cannot see.
            500 if says(&["input is not supported"]) => Self::Rejected,
            // llama.cpp's slots share one context, so fewer requests at once may fit.
            _ if status == 529 || says(&["overloaded", "slow_down", "context size"]) => Self::Overloaded,
            502..=504 | 520..=524 => Self::Unavailable,
            _ => Self::Transient,
        }
    }
}

const QUOTA: &[&str] = &[
    "insufficient_quota",
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "credit_balance_exhausted",
    "usage_limit_exceeded",
    "usage_limit_reached",
    "free-models-per-day",
    "credit balance is too low",
    "insufficient balance",
    "api usage limits",
    "spend_limit",
];

const CONTEXT: &[&str] = &[
    "context_length_exceeded",
    "exceed_context_size",
    "context length",
    "context window",
    "context size",
    "context limit",
    "prompt is too long",
    "input is too long",
    "input too long",
    "input tokens exceed",
    "maximum input length",
    "maximum model length",
    "exceeds the maximum number of tokens",
];

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None, limit_end: None }
    }

    pub fn says(&self, phrases: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        phrases.iter().any(|phrase| message.contains(phrase))
    }

    /// As [`Self::says`], but not in the middle of a word: "information" names no format.
    pub fn names(&self, words: &[&str]) -> bool {
        let message = self.message.to_lowercase();
        let begins_word = |(at, word): (usize, &str)| {
            word.starts_with('.') || !message[..at].ends_with(char::is_alphabetic)
        };
        words.iter().any(|word| message.match_indices(word).any(begins_word))
    }

    /// Tells a usage limit, which is waited out at once by all, from a busy moment.
    fn with_wait(mut self, retry_after: Option<Duration>, named_end: Option<Timestamp>) -> Self {
        let now = Timestamp::now();
        let end = named_end.or_else(|| now.checked_add(retry_after?).ok());
        let wait = end.map(|end| Duration::try_from(end.duration_since(now)).unwrap_or_default());
        let is_limit = match self.kind {
            FaultKind::QuotaExhausted => true,
            FaultKind::RateLimited if named_end.is_some() => true,
            kind => kind.is_retried() && wait.is_some_and(|wait| wait > LONGEST_RETRY_WAIT),
        };
        match wait {
            // It has just ended, or the two clocks differ.
            Some(Duration::ZERO) if is_limit => self.kind = FaultKind::RateLimited,
            Some(_) if is_limit => (self.kind, self.limit_end) = (FaultKind::QuotaExhausted, end),
            _ => self.retry_after = retry_after,
        }
        self
    }

    pub(super) fn transient(message: impl Into<String>) -> Self {
        Self::new(FaultKind::Transient, message)
    }

    pub(super) fn unreadable(error: serde_json::Error) -> Self {
        Self::transient(format!("the server sent an event that cannot be read ({error})"))
    }

    pub(super) fn of_status(status: u16, headers: &HeaderMap, body: &str) -> Self {
        let message = match status {
            300..400 => format!(
                "HTTP {status}: a redirect, which is never followed with a key. Give the final address"
            ),
            _ => format!("HTTP {status}: {}", summary(body)).trim_end_matches([':', ' ']).to_owned(),
        };
        let kind = FaultKind::of(status, body);
        let named_end = limit_end(body).or_else(|| end_in_headers(headers, kind));
        Self::new(kind, message).with_wait(retry_after(headers, body), named_end)
    }

    /// An error that came after a 200. Its code or type stands in for the status.
    pub(super) fn inside_stream(data: &str) -> Self {
        let event: Value = serde_json::from_str(data).unwrap_or_default();
        let error = event.get("error").filter(|error| error.is_object()).unwrap_or(&event);
        let named = |name: &str| error["type"] == name || error["code"] == name;
        let code = error["code"].as_u64().filter(|code| (400..600).contains(code));
        let status = match code {
            Some(code) => code as u16,
            None if named("rate_limit_error") || named("rate_limit_exceeded") => 429,
            None if named("authentication_error") => 401,
            None if named("permission_error") => 403,
            None if named("not_found_error") => 404,
            None if named("invalid_request_error")
                || named("invalid_prompt")
                || named("context_length_exceeded") =>
            {
                400
            }
            None => 500,
        };
        Self::new(FaultKind::of(status, data), format!("the server failed in mid-reply: {}", summary(data)))
            .with_wait(None, limit_end(data))
    }

    /// JSON that came with a 200, and is neither a reply nor an error of the usual shape.
    pub(super) fn of_other_body(body: &str) -> Self {
        Self::transient(format!("the server sent no reply, but: {}", summary(body)))
    }

    pub(super) fn of_transport(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        let root = causes.last().map(ToString::to_string).unwrap_or_default();
        if error.is_connect() {
            Self::new(FaultKind::Unreachable, root)
        } else {
            Self::transient(format!("the connection broke ({root})"))
        }
    }
}

/// The server's own words, on one line.
fn summary(body: &str) -> String {
    let text = cause_in(body);
    let mut words =
        text.split(|each: char| each.is_whitespace() || each.is_control()).filter(|word| !word.is_empty());
    // Cut between words, so that a key is never cut and so kept from being recognised.
    let mut line = String::new();
    while let Some(word) = words.next().filter(|word| line.len() + word.len() < LONGEST_MESSAGE) {
        line.extend([word, " "]);
    }
    line.trim_end().trim_end_matches('.').to_owned()
}

fn cause_in(body: &str) -> String {
    let parsed: Value = serde_json::from_str(body).unwrap_or_default();
    let text_at = |place: &str| parsed.pointer(place)?.as_str();
    let places = ["/error/message", "/0/error/message", "/error", "/message", "/detail", "/msg"];
    let message = places.into_iter().find_map(text_at).unwrap_or(body);
    // OpenRouter's own message says only that the provider failed.
    match (text_at("/error/metadata/raw"), text_at("/error/param")) {
        (Some(raw), _) => format!("{message}: {}", cause_in(raw)),
        (None, Some(field)) if field != "None" && !message.contains(field) => format!("{field}: {message}"),
        (None, _) => message.to_owned(),
    }
}
