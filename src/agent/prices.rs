//! What tokens cost: by the user's own prices, else by the table of the `genai-prices` crate.

use std::collections::BTreeMap;

use genai_prices::{PriceRequest, UsageKey};
use url::Url;

use super::{Dollars, Price, Usage};

/// Models that are newer than the table, each with one in it that has the same list prices, by the table
/// of LiteLLM 1.116. The table goes first, so a row can go once it has the model.
const SAME_PRICE: [(&str, &str); 3] = [
    ("claude-opus-5-6", "claude-opus-5-5"),
    ("claude-sonnet-5-6", "claude-sonnet-5-5"),
    ("gpt-6.2-sol", "gpt-6.1-sol"),
];

pub(crate) struct Prices {
    configured: BTreeMap<String, Price>,
}

impl Prices {
    pub fn new(configured: BTreeMap<String, Price>) -> Self {
        Self { configured }
    }

    /// `address` is None for an agent CLI. `searches` counts the provider's own web searches.
    pub fn cost(
        &self,
        provider: &str,
        address: Option<&Url>,
        model: &str,
        usage: Usage,
        searches: u64,
    ) -> Option<Dollars> {
        match self.configured.get(&format!("{provider}:{model}")).or_else(|| self.configured.get(model)) {
            Some(price) => Some(cost_at(price, usage, searches)),
            None => cost_in_table(address, model, usage, searches),
        }
    }
}

pub(super) fn unknown_price(model: &str) -> String {
    format!(
        "the price of {model:?} is unknown: give it in the config as [prices.{model:?}], with `input` and `output` in \
         dollars a million tokens"
    )
}

/// What Anthropic and OpenAI both ask for a thousand searches.
const WEB_SEARCH_PRICE: f64 = 10.0;

fn cost_at(price: &Price, usage: Usage, searches: u64) -> Dollars {
    let cached = usage.cache_read_tokens.saturating_add(usage.cache_write_tokens);
    let parts = [
        (usage.input_tokens.saturating_sub(cached), price.input),
        (usage.cache_write_tokens, price.cache_write.unwrap_or(price.input)),
        (usage.cache_read_tokens, price.cache_read.unwrap_or(price.input)),
        (usage.output_tokens, price.output),
    ];
    let tokens: f64 = parts.iter().map(|(count, rate)| *count as f64 * rate.0).sum();
    let searches = searches as f64 * price.web_search.map_or(WEB_SEARCH_PRICE, |rate| rate.0);
    (tokens / 1e6 + searches / 1e3).into()
}

fn cost_in_table(address: Option<&Url>, model: &str, usage: Usage, searches: u64) -> Option<Dollars> {
    let counts = genai_prices::Usage::from([
        (UsageKey::INPUT_TOKENS, usage.input_tokens as f64),
        (UsageKey::CACHE_WRITE_TOKENS, usage.cache_write_tokens as f64),
        (UsageKey::CACHE_READ_TOKENS, usage.cache_read_tokens as f64),
        (UsageKey::OUTPUT_TOKENS, usage.output_tokens as f64),
        (UsageKey::WEB_SEARCHES, searches as f64),
    ]);
    let cost = |request: PriceRequest<'_>| {
        genai_prices::calculate(&request).ok().map(|price| price.total_price.into())
    };
    // Loading the table takes tens of milliseconds, and it knows no server on a local network.
    let at_address = address.filter(|address| address.domain().is_some_and(|domain| domain.contains('.')));
    let at_address = at_address
        .and_then(|address| cost(PriceRequest::new(model, &counts).with_provider_api_url(address.as_str())));
    at_address.or_else(|| {
        let at_maker =
            |model: &str| cost(PriceRequest::new(model, &counts).with_provider_id(maker_of(model)?));
        let twin = || SAME_PRICE.iter().find(|(newer, _)| *newer == model).map(|(_, older)| *older);
        at_maker(model).or_else(|| at_maker(twin()?))
    })
}

/// The provider of a model that nobody else can run. Any other server that has it is a gateway to them.
pub(super) fn maker_of(model: &str) -> Option<&'static str> {
    if model.starts_with("claude-") {
        Some("anthropic")
    } else {
        (model.starts_with("gpt-") && !model.starts_with("gpt-oss")).then_some("openai")
    }
}
