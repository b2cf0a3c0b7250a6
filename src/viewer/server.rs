//! The HTTP server of `kinflow ui`.

use std::collections::BTreeMap;
use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::extract::{Path, Query, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Json, Router};
use serde::Deserialize;
use tempfile::TempPath;
use tokio::net::TcpListener;

use super::access::{Access, Admission};
use super::documents::{Documents, Options, Problem};
use super::keys::Keys;
use super::{Folder, assets, launch};
use crate::run::Control;
use crate::settings::Choices;

pub struct Server {
    listener: TcpListener,
    access: Arc<Access>,
    documents: Arc<Documents>,
    launch_page: Option<TempPath>,
}

impl Server {
    /// On a free port of the loopback interface.
    pub async fn bind(folder: Folder) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let access = Arc::new(Access::new(listener.local_addr()?.port())?);
        let documents = Arc::new(Documents::new(folder, Keys::shown()));
        Ok(Self { listener, access, documents, launch_page: None })
    }

    /// It holds the credential.
    pub fn address(&self) -> String {
        self.access.address()
    }

    pub fn open_browser(&mut self) -> io::Result<()> {
        let state_folder = self.documents.folder.state_folder.as_ref();
        let state_folder = state_folder.ok_or_else(|| io::Error::other("there is no state folder"))?;
        self.launch_page = Some(launch::open_browser(&self.address(), state_folder)?);
        Ok(())
    }

    /// Serves until it is dropped.
    pub async fn serve(self) -> io::Result<()> {
        let Self { listener, access, documents, launch_page: _removed_at_the_end } = self;
        let routes = Router::new()
            .route("/{prefix}/", get(page))
            .route("/{prefix}/{name}", get(asset))
            .route("/{prefix}/api/{*path}", get(document).post(steer))
            .layer(middleware::from_fn_with_state(access, guard))
            .with_state(documents);
        axum::serve(listener, routes).await
    }
}

/// Every request passes through here, also one that matches no route.
async fn guard(State(access): State<Arc<Access>>, request: Request, next: Next) -> Response {
    let mut response = match access.check(request.method(), request.uri(), request.headers()) {
        Ok(Admission::Known) => next.run(request).await,
        Ok(Admission::First { cookie, location }) => {
            ([(header::SET_COOKIE, cookie)], Redirect::to(&location)).into_response()
        }
        Err(refusal) => (StatusCode::FORBIDDEN, refusal.to_string()).into_response(),
    };
    let policy = assets::policy("'self'") + "; connect-src 'self'; frame-ancestors 'none'";
    for (name, value) in [
        ("content-security-policy", policy.as_str()),
        ("cache-control", "no-store"),
        ("cross-origin-opener-policy", "same-origin"),
        ("cross-origin-resource-policy", "same-origin"),
        // With `no-referrer`, a browser may give the page's own requests the origin `null`.
        ("referrer-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
    ] {
        response
            .headers_mut()
            .extend(HeaderValue::from_str(value).map(|value| (header::HeaderName::from_static(name), value)));
    }
    response
}

async fn page() -> Html<String> {
    let mut head =
        r#"<link rel="stylesheet" href="style.css"><script type="module" src="main.js"></script>"#.to_owned();
    head.extend(
        assets::MODULES.iter().map(|(name, _)| format!(r#"<link rel="modulepreload" href="{name}">"#)),
    );
    let (before, after) = assets::page_around(&head);
    Html(before + after)
}

async fn asset(Path((_, name)): Path<(String, String)>) -> Response {
    let (media_type, text) = match assets::MODULES.iter().find(|(known, _)| *known == name) {
        Some((_, module)) => ("text/javascript; charset=utf-8", *module),
        None if name == "style.css" => ("text/css; charset=utf-8", assets::STYLE),
        None => return Problem::Unknown.into_response(),
    };
    ([(header::CONTENT_TYPE, media_type)], text).into_response()
}

async fn document(
    State(documents): State<Arc<Documents>>,
    Path((_, path)): Path<(String, String)>,
    Query(options): Query<Options>,
) -> Result<Response, Problem> {
    let read = tokio::task::spawn_blocking(move || documents.read(&path, options)).await;
    Ok(match read.map_err(io::Error::other)?? {
        Some(json) => ([(header::CONTENT_TYPE, "application/json")], json).into_response(),
        None => StatusCode::NO_CONTENT.into_response(),
    })
}

/// Caps come as they were typed, and are checked as their flags are.
#[derive(Deserialize)]
struct Steering {
    #[serde(flatten)]
    control: Control,
    #[serde(default)]
    caps: BTreeMap<String, String>,
}

async fn steer(
    State(documents): State<Arc<Documents>>,
    Path((_, path)): Path<(String, String)>,
    Json(Steering { mut control, caps }): Json<Steering>,
) -> Result<StatusCode, Problem> {
    let store = documents.folder.store();
    let id = store.resolve(path.strip_prefix("runs/").ok_or(Problem::Unknown)?)?;
    if let Control::Continue(raised) = &mut control {
        let mut choices = Choices::default();
        for (name, value) in caps {
            let set = choices.set(&name, &value).ok_or(Problem::Unknown)?;
            set.map_err(|why| Problem::BadCap { name, why })?;
        }
        *raised = choices.caps;
    }
    store.control(&id, control).await?;
    Ok(StatusCode::NO_CONTENT)
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = if matches!(self, Self::Unknown) { StatusCode::NOT_FOUND } else { StatusCode::CONFLICT };
        (status, self.to_string()).into_response()
    }
}
