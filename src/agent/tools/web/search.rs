//! The search providers.

use std::time::Duration;

use reqwest::header::{ACCEPT, HeaderValue};
use serde_json::Value;
use url::Url;

use super::fetch::{FetchError, TIME_LIMIT, pinned_client, read_body, resolve};
use crate::agent::tools::settings::BRAVE_KEY_VARIABLE;
use crate::agent::tools::text::excerpt;
use crate::agent::tools::{SearchProvider, ToolContext, ToolError, timeout_awake};

const BRAVE_URL: &str = "https://api.search.brave.com/res/v1/web/search";
/// A fan-out soon meets a provider's limit of requests a second.
const MOST_ATTEMPTS: u64 = 5;

const NO_PROVIDER: &str = "web search has no provider. The user can set one in kinflow's config.toml: under \
    [web.search], either provider = \"searxng\" with url = \"http://host:port\", or provider = \"brave\" with \
    the key in BRAVE_API_KEY. web_fetch works without one";

pub(super) struct Hit {
    pub title: String,
    pub url: String,
    pub snippet: String,
}

pub(super) async fn search(query: &str, limit: usize, context: &ToolContext) -> Result<Vec<Hit>, ToolError> {
    ask_provider(query, limit, context).await.inspect_err(|_| context.record_setup("search"))
}

/// The provider's address comes from the user, so it may be private.
async fn ask_provider(query: &str, limit: usize, context: &ToolContext) -> Result<Vec<Hit>, ToolError> {
    let provider = context.settings().web.search.as_ref().ok_or_else(|| ToolError::new(NO_PROVIDER))?;
    let count = limit.to_string();
    let (url, key, results, snippet) = match provider {
        SearchProvider::Searxng { url } => {
            let endpoint = format!("{}/search", url.trim_end_matches('/').trim_end_matches("/search"));
            (
                Url::parse_with_params(&endpoint, [("q", query), ("format", "json")]),
                None,
                "/results",
                "content",
            )
        }
        SearchProvider::Brave { key_variable, url } => {
            let variable = key_variable.as_deref().unwrap_or(BRAVE_KEY_VARIABLE);
            let key = std::env::var(variable).ok().and_then(|key| HeaderValue::from_str(key.trim()).ok());
            let key = key.ok_or_else(|| ToolError(format!("Brave search needs its key in {variable}")))?;
            let parameters = [("q", query), ("count", &count), ("text_decorations", "false")];
            let url = Url::parse_with_params(url.as_deref().unwrap_or(BRAVE_URL), parameters);
            (url, Some(key), "/web/results", "description")
        }
    };
    let url =
        url.map_err(|error| ToolError(format!("the search provider's url in the config is bad: {error}")))?;

    let answer = timeout_awake(2 * TIME_LIMIT, request(url, key)).await.unwrap_or(Err(FetchError::TimedOut));
    let answer = answer.map_err(|failure| {
        let advice = match (&failure, provider) {
            (FetchError::Status(403), SearchProvider::Searxng { .. }) => {
                "; add json to search.formats in its settings"
            }
            (FetchError::Status(401 | 403 | 422), SearchProvider::Brave { .. }) => "; check the key",
            _ => "",
        };
        ToolError(format!("the search failed: {failure}{advice}"))
    })?;
    // Brave leaves `web` out when nothing is found, but always repeats the query.
    if answer.pointer(results).is_none_or(|results| !results.is_array()) && answer.get("query").is_none() {
        return Err(ToolError::new(
            "the search failed: the answer has no list of results; check the provider's url",
        ));
    }
    let hits = answer.pointer(results).and_then(Value::as_array).into_iter().flatten().filter_map(|result| {
        let text = |field: &str| excerpt(result[field].as_str().unwrap_or_default().as_bytes(), || 0);
        Some(Hit { title: text("title"), url: result["url"].as_str()?.to_owned(), snippet: text(snippet) })
    });
    let hits: Vec<Hit> = hits.take(limit).collect();
    // SearXNG answers 200 with no result when all of its engines fail.
    match answer["unresponsive_engines"].as_array() {
        Some(failed) if hits.is_empty() && !failed.is_empty() => Err(ToolError(format!(
            "the search found nothing, and engines failed: {}",
            answer["unresponsive_engines"]
        ))),
        _ => Ok(hits),
    }
}

async fn request(url: Url, key: Option<HeaderValue>) -> Result<Value, FetchError> {
    let client = pinned_client(&url, resolve(&url).await?).await?;
    let mut attempt = 1;
    loop {
        let mut request = client.get(url.clone()).header(ACCEPT, "application/json");
        if let Some(key) = &key {
            request = request.header("X-Subscription-Token", key);
        }
        let response = request.send().await?;
        match response.status().as_u16() {
            200 => {
                let answer = serde_json::from_slice(&read_body(response).await?);
                return answer.map_err(|error| FetchError::Other(format!("the answer is not JSON: {error}")));
            }
            429 if attempt < MOST_ATTEMPTS => {
                tokio::time::sleep(Duration::from_millis(attempt * fastrand::u64(500..1500))).await;
                attempt += 1;
            }
            status => return Err(FetchError::Status(status)),
        }
    }
}
