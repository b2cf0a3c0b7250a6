//! Fetching one page.

use std::net::SocketAddr;
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use reqwest::header::{ACCEPT, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, redirect};
use url::{Host, Url};

use super::address::{host_and_port, is_public};
use crate::agent::tools::text::looks_binary;
use crate::agent::tools::{Action, Media, MediaType, Refusal, ToolContext, ToolError, timeout_awake};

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
pub(super) enum FetchError {
    #[error("the server answered with status {0}")]
    Status(u16),
    #[error("the page is {0}, not text")]
    NotText(String),
    /// No fault for `web_fetch`, which passes it on.
    #[error("the page is {}, not text", .0.as_str())]
    Media(MediaType, Result<Media, ToolError>),
    #[error("no answer within {} s", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("only http and https addresses can be fetched")]
    NotHttp,
    #[error(
        "refused: {0} has a private or loopback address; the user can allow it with `allow-hosts` under [web] in \
         their config"
    )]
    PrivateHost(String),
    #[error(
        "refused: you have read from the workspace, so an address that stood neither in your task nor in a tool's \
         result needs the user's permission, and you did not get it. Use an address that you were shown, or say \
         so in your answer"
    )]
    MadeUpAddress,
    #[error("{0}")]
    Other(String),
}

impl From<FetchError> for ToolError {
    fn from(failure: FetchError) -> Self {
        Self::new(failure)
    }
}

impl From<reqwest::Error> for FetchError {
    fn from(error: reqwest::Error) -> Self {
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Other(format!("the request failed: {}", causes.last().unwrap_or(&error)))
    }
}

/// Fetches an address that a model gave, if need be with a person's permission.
pub(super) async fn fetch_for_model(address: &str, context: &ToolContext) -> Result<Page, FetchError> {
    let url = parse_address(address)?;
    let is_allowed = context.settings().web.allows_host(&host_and_port(&url));
    // Even looking the name up would carry it out.
    if !is_allowed && context.addresses().could_leak(address, &url) {
        let host = url.host_str().unwrap_or_default();
        if let Err(refusal) = context.ask_permission(Action::Fetch { url: url.to_string() }).await {
            context.record_setup(&format!("host:{}", host_and_port(&url)));
            if refusal != Refusal::ByPerson {
                context.record_notice(format!(
                    "an agent that had read from the workspace was refused an address of its own making at {host}; \
                     to allow that, add the host to `allow-hosts` under [web], or use --mode auto"
                ));
            }
            return Err(FetchError::MadeUpAddress);
        }
    }
    fetch_page(url, context).await
}

pub(super) fn parse_address(address: &str) -> Result<Url, FetchError> {
    let url = Url::parse(address.trim()).map_err(|error| {
        FetchError::Other(format!("bad address ({error}); give one that starts with https://"))
    })?;
    if matches!(url.scheme(), "http" | "https") { Ok(url) } else { Err(FetchError::NotHttp) }
}

pub(super) async fn fetch_page(url: Url, context: &ToolContext) -> Result<Page, FetchError> {
    let download = async {
        let response = follow_redirects(url, context).await.inspect_err(|error| {
            if let FetchError::PrivateHost(host) = error {
                context.note_refusal(format_args!("{host} has a private or loopback address"));
            }
        })?;
        let kind =
            response.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let (url, kind) = (response.url().clone(), kind.to_ascii_lowercase());
        if ["audio/", "video/"].iter().any(|binary| kind.starts_with(binary)) {
            return Err(FetchError::NotText(kind));
        }
        Ok((url, kind, read_body(response).await?))
    };
    let (url, kind, body) = timeout_awake(TIME_LIMIT, download).await.ok_or(FetchError::TimedOut)??;
    if let Some(media_type) = MediaType::of(&body) {
        return Err(FetchError::Media(media_type, Media::new(media_type, &body)));
    }
    let mut text = encoding_of(&kind, &body).decode(&body).0.into_owned();
    if looks_binary(text.as_bytes()) || kind.starts_with("application/pdf") {
        return Err(FetchError::NotText("binary".to_owned()));
    }
    let is_cut = body.len() >= LARGEST_DOWNLOAD;
    if kind.contains("html") {
        let base = url.clone();
        let converted = context.off_thread(move |_| super::html::to_text(&text, &base)).await;
        text = converted.map_err(|error| FetchError::Other(error.0))?;
    }
    Ok(Page { url, text, is_cut })
}

/// The charset in the `Content-Type`, or else in the first kilobyte of a page, where `<meta>` has it.
fn encoding_of(content_type: &str, body: &[u8]) -> &'static Encoding {
    let named_in = |text: &str| {
        let label = text.split_once("charset=")?.1.trim_start_matches(['"', '\'']);
        Encoding::for_label(label.split(['"', '\'', ';', '>', '/', ' ']).next()?.as_bytes())
    };
    let start = String::from_utf8_lossy(&body[..body.len().min(1024)]).to_ascii_lowercase();
    // A page whose `<meta>` could be read as ASCII is not in UTF-16, whatever it says.
    let in_page =
        || named_in(&start).filter(|_| content_type.contains("html")).map(Encoding::output_encoding);
    named_in(content_type).or_else(in_page).unwrap_or(UTF_8)
}

async fn follow_redirects(mut url: Url, context: &ToolContext) -> Result<Response, FetchError> {
    for _ in 0..=MOST_REDIRECTS {
        let (addresses, host) = (resolve(&url).await?, host_and_port(&url));
        let is_private = !addresses.iter().all(|address| is_public(address.ip()));
        if is_private && !context.settings().web.allows_host(&host) {
            context.record_setup(&format!("host:{host}"));
            return Err(FetchError::PrivateHost(url.host_str().unwrap_or_default().to_owned()));
        }
        let request = pinned_client(&url, addresses).await?.get(url.clone());
        let response =
            request.header(ACCEPT, "text/html, text/markdown, text/plain, */*;q=0.5").send().await?;
        let location =
            response.headers().get(LOCATION).map(|location| String::from_utf8_lossy(location.as_bytes()));
        match location.filter(|_| response.status().is_redirection()) {
            Some(next) => {
                url = url.join(&next).map_err(|error| FetchError::Other(format!("bad redirect: {error}")))?
            }
            None if response.status().is_success() => return Ok(response),
            None => return Err(FetchError::Status(response.status().as_u16())),
        }
    }
    Err(FetchError::Other(format!("more than {MOST_REDIRECTS} redirects")))
}

pub(super) async fn resolve(url: &Url) -> Result<Vec<SocketAddr>, FetchError> {
    let (Some(host), Some(port), "http" | "https") = (url.host(), url.port_or_known_default(), url.scheme())
    else {
        return Err(FetchError::NotHttp);
    };
    match host {
        Host::Ipv4(address) => Ok(vec![(address, port).into()]),
        Host::Ipv6(address) => Ok(vec![(address, port).into()]),
        Host::Domain(name) => match tokio::net::lookup_host((name, port)).await {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => Err(FetchError::Other(format!("{name} was not found: {error}"))),
        },
    }
}

/// A client that connects only to the addresses that were checked, whatever a second lookup would
/// say, and that follows no redirect.
pub(super) async fn pinned_client(url: &Url, addresses: Vec<SocketAddr>) -> Result<Client, FetchError> {
    let mut builder = Client::builder()
        .user_agent(concat!("kinflow/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .resolve_to_addrs(url.host_str().unwrap_or_default(), &addresses);
    if !addresses.iter().all(|address| is_public(address.ip())) {
        builder = builder.no_proxy();
    }
    // Building loads the system's certificates from the disk.
    let built = tokio::task::spawn_blocking(|| builder.build()).await;
    Ok(built.map_err(|error| FetchError::Other(error.to_string()))??)
}

/// Stops at the download limit, which counts decompressed bytes. A PDF may be larger than a page.
pub(super) async fn read_body(mut response: Response) -> Result<Vec<u8>, FetchError> {
    let mut body = Vec::new();
    let limit =
        |body: &[u8]| MediaType::of(body).map_or(LARGEST_DOWNLOAD, |kind| kind.largest_size() as usize + 1);
    while body.len() < limit(&body)
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(body)
}
