//! Fetching one page as text.

use std::net::SocketAddr;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, redirect};
use url::{Host, Url};

use super::address::{is_allowed, is_public};
use crate::agent::tools::text::looks_binary;
use crate::agent::tools::{ToolContext, ToolError};

pub(super) const TIME_LIMIT: Duration = Duration::from_secs(30);
const LARGEST_DOWNLOAD: usize = 5 << 20;
const MOST_REDIRECTS: usize = 10;

pub(super) struct Page {
    /// After redirects.
    pub url: Url,
    pub text: String,
    pub is_cut: bool,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("the server answered with status {0}")]
    Status(u16),
    #[error("the page is {0}, not text")]
    NotText(String),
    #[error("{0}")]
    Other(String),
}

impl From<Failure> for ToolError {
    fn from(failure: Failure) -> Self {
        Self::new(failure)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Other(format!("the request failed: {}", causes.last().unwrap_or(&error)))
    }
}

pub(super) async fn fetch_page(address: &str, context: &ToolContext) -> Result<Page, Failure> {
    let url = Url::parse(address.trim()).map_err(|error| {
        Failure::Other(format!("bad address ({error}); give one that starts with https://"))
    })?;
    let download = async {
        let response = follow_redirects(url, &context.settings().web.allow_hosts).await?;
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let (url, kind) = (response.url().clone(), kind.to_ascii_lowercase());
        if ["image/", "audio/", "video/", "application/pdf"].iter().any(|binary| kind.starts_with(binary)) {
            return Err(Failure::NotText(kind));
        }
        Ok((url, kind, read_body(response).await?))
    };
    let (url, kind, body) = tokio::time::timeout(TIME_LIMIT, download)
        .await
        .map_err(|_| Failure::Other(format!("no answer within {} s", TIME_LIMIT.as_secs())))??;
    let charset = kind.split(';').find_map(|parameter| parameter.trim().strip_prefix("charset="));
    let encoding = charset.and_then(|label| Encoding::for_label(label.trim_matches('"').as_bytes()));
    let mut text = encoding.unwrap_or(UTF_8).decode(&body).0.into_owned();
    if looks_binary(text.as_bytes()) {
        return Err(Failure::NotText("binary".to_owned()));
    }
    let is_cut = body.len() >= LARGEST_DOWNLOAD;
    if kind.contains("html") {
        let converted = context.off_thread(move |_| super::html::to_text(&text)).await;
        text = converted.map_err(|error| Failure::Other(error.0))?;
    }
    Ok(Page { url, text, is_cut })
}

async fn follow_redirects(mut url: Url, allow_hosts: &[String]) -> Result<Response, Failure> {
    for _ in 0..=MOST_REDIRECTS {
        let addresses = resolve(&url).await?;
        if !is_allowed(&url, allow_hosts) && !addresses.iter().all(|address| is_public(address.ip())) {
            return Err(Failure::Other(format!(
                "refused: {} has a private or loopback address; the user can allow it with `allow-hosts` under \
                 [web] in their config",
                url.host_str().unwrap_or_default()
            )));
        }
        let request = pinned_client(&url, addresses).await?.get(url.clone());
        let response =
            request.header(ACCEPT, "text/html, text/markdown, text/plain, */*;q=0.5").send().await?;
        let location =
            response.headers().get(LOCATION).map(|location| String::from_utf8_lossy(location.as_bytes()));
        match location.filter(|_| response.status().is_redirection()) {
            Some(next) => {
                url = url.join(&next).map_err(|error| Failure::Other(format!("bad redirect: {error}")))?
            }
            None if response.status().is_success() => return Ok(response),
            None => return Err(Failure::Status(response.status().as_u16())),
        }
    }
    Err(Failure::Other(format!("more than {MOST_REDIRECTS} redirects")))
}

pub(super) async fn resolve(url: &Url) -> Result<Vec<SocketAddr>, Failure> {
    let (Some(host), Some(port), "http" | "https") = (url.host(), url.port_or_known_default(), url.scheme())
    else {
        return Err(Failure::Other("only http and https addresses can be fetched".to_owned()));
    };
    match host {
        Host::Ipv4(address) => Ok(vec![(address, port).into()]),
        Host::Ipv6(address) => Ok(vec![(address, port).into()]),
        Host::Domain(name) => match tokio::net::lookup_host((name, port)).await {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => Err(Failure::Other(format!("{name} was not found: {error}"))),
        },
    }
}

/// A client that connects only to the addresses that were checked, whatever a second lookup would
/// say, and that follows no redirect.
pub(super) async fn pinned_client(url: &Url, addresses: Vec<SocketAddr>) -> Result<Client, Failure> {
    let mut builder = Client::builder()
        .user_agent(concat!("kinflow/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .timeout(TIME_LIMIT)
        .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    if !addresses.iter().all(|address| is_public(address.ip())) {
        builder = builder.no_proxy();
    }
    // Building loads the system's certificates from the disk.
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    Ok(built.map_err(|error| Failure::Other(error.to_string()))??)
}

/// Stops at the download limit, which counts decompressed bytes.
pub(super) async fn read_body(mut response: Response) -> Result<Vec<u8>, Failure> {
    let mut body = Vec::new();
    while body.len() < LARGEST_DOWNLOAD
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}
