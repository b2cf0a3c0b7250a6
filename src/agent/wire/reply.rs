//! A model's reply, and reading the figures that come with it.

use serde_json::Value;

use crate::agent::{AssistantMessage, Dollars, Usage};

/// No request has this many tokens, so a larger figure is a server's mistake.
const MOST_TOKENS: f64 = 1e8;
const MOST_DOLLARS: f64 = 1e4;

/// A reply, or as much of one as has arrived.
#[derive(Debug, Default)]
pub(crate) struct Completion {
    pub message: AssistantMessage,
    pub usage: Usage,
    /// What the provider said about a refusal.
    pub refusal: Option<String>,
    /// Whether the figures say anything of a cache, even that it was not used.
    pub mentions_cache: bool,
    /// The provider's own web searches, and the addresses that they found.
    pub searches: u64,
    pub found_addresses: Vec<String>,
    /// The length of the text that came before the provider's last search, and so is no answer.
    pub(super) narration: usize,
    pub(super) is_from_ollama: bool,
}

impl Completion {
    /// Reads the `usage` of either of OpenAI's wires, and what other servers add to it.
    pub(super) fn count_as_openai(&mut self, usage: &Value, [input, output]: [&str; 2]) {
        let Some(input_tokens) = count(&usage[input]).or(count(&usage[output]).map(|_| 0)) else { return };
        let details = &usage[format!("{input}_details")];
        let read = count(&details["cached_tokens"]).or(count(&usage["prompt_cache_hit_tokens"]));
        let written = count(&details["cache_write_tokens"]).or(count(&usage["cache_creation_input_tokens"]));
        let cache_read_tokens = read.unwrap_or(0).min(input_tokens);
        // Gemini's thinking shows only in the total.
        let total = count(&usage["total_tokens"]).filter(|_| input_tokens > 0).unwrap_or(0);
        self.mentions_cache = read.or(written).is_some();
        self.usage = Usage {
            input_tokens,
            output_tokens: count(&usage[output]).unwrap_or(0).max(total.saturating_sub(input_tokens)),
            cache_read_tokens,
            cache_write_tokens: written.unwrap_or(0).min(input_tokens - cache_read_tokens),
            cost_usd: stated_cost(usage).or(self.usage.cost_usd),
        };
    }

    /// Notes every `url` in a block of search results or citations.
    pub(super) fn note_addresses(&mut self, value: &Value) {
        self.found_addresses.extend(value["url"].as_str().map(String::from));
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.note_addresses(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.note_addresses(field)),
            _ => {}
        }
    }
}

/// A number, however it is written.
pub(super) fn number(value: &Value) -> Option<f64> {
    value.as_f64().or_else(|| value.as_str()?.trim().parse().ok())
}

/// A count of tokens. One that makes no sense is taken as missing.
pub(super) fn count(value: &Value) -> Option<u64> {
    number(value).filter(|count| (0.0..MOST_TOKENS).contains(count)).map(|count| count as u64)
}

/// The provider's own figure. With the user's own upstream key, OpenRouter's `cost` is only its fee.
pub(super) fn stated_cost(usage: &Value) -> Option<Dollars> {
    let dollars = |value| number(value).filter(|dollars| (0.0..MOST_DOLLARS).contains(dollars));
    let upstream =
        dollars(&usage["cost_details"]["upstream_inference_cost"]).filter(|_| usage["is_byok"] == true);
    Some((dollars(&usage["cost"])? + upstream.unwrap_or(0.0)).into())
}
