//! Who may use the server.
//!
//! The printed address holds a credential that is exchanged, once, for a cookie. Browsers send a
//! cookie to every port of its host, and an agent may serve a page on one of them. So the cookie is
//! bound to a random path, which only the browser that redeemed the credential is told.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::{HeaderMap, Method, Uri, header};
use sha2::{Digest, Sha256};

use super::random_token;

pub struct Access {
    port: u16,
    credential: String,
    is_redeemed: AtomicBool,
    /// The first segment of the path of every other request.
    prefix: String,
    session: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Admission {
    /// It had the credential: give it the cookie, and send it to the page.
    First {
        cookie: String,
        location: String,
    },
    Known,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("This server answers only at the address that `kinflow ui` printed.")]
    WrongHost,
    #[error("Only the Viewer's own page may steer a run.")]
    WrongOrigin,
    #[error("This address works once, and it has been used. Start `kinflow ui` again for a new one.")]
    CredentialUsed,
    #[error("Open the whole address that `kinflow ui` printed, or start it again for a new one.")]
    NoCredential,
}

/// Compares digests, so that the time taken says nothing of the secret.
fn is_secret(given: &str, secret: &str) -> bool {
    Sha256::digest(given) == Sha256::digest(secret)
}

impl Access {
    pub fn new(port: u16) -> io::Result<Self> {
        let (credential, session) = (random_token()?, random_token()?);
        let prefix = random_token()?[..16].to_owned();
        Ok(Self { port, credential, is_redeemed: AtomicBool::new(false), prefix, session })
    }

    /// With the credential.
    pub fn address(&self) -> String {
        format!("http://127.0.0.1:{}/?token={}", self.port, self.credential)
    }

    pub fn check(&self, method: &Method, uri: &Uri, headers: &HeaderMap) -> Result<Admission, Refusal> {
        let values = |name| headers.get_all(name).into_iter().map(|value| value.to_str().unwrap_or(""));
        let host = values(header::HOST).collect::<Vec<_>>().join(",");
        if !["127.0.0.1", "localhost"].iter().any(|name| host == format!("{name}:{}", self.port)) {
            return Err(Refusal::WrongHost);
        }
        let origin = values(header::ORIGIN).next();
        if origin.map_or(!method.is_safe(), |origin| origin != format!("http://{host}")) {
            return Err(Refusal::WrongOrigin);
        }
        let given = uri.query().and_then(|query| query.strip_prefix("token="));
        if method == Method::GET && given.is_some_and(|given| is_secret(given, &self.credential)) {
            return self.redeem();
        }
        let cookies = values(header::COOKIE).flat_map(|cookies| cookies.split(';'));
        let mut sessions = cookies.filter_map(|cookie| cookie.trim().strip_prefix("kinflow="));
        let has_prefix = uri.path().split('/').nth(1).is_some_and(|first| is_secret(first, &self.prefix));
        match has_prefix && sessions.any(|given| is_secret(given, &self.session)) {
            true => Ok(Admission::Known),
            false => Err(Refusal::NoCredential),
        }
    }

    fn redeem(&self) -> Result<Admission, Refusal> {
        if self.is_redeemed.swap(true, Ordering::SeqCst) {
            return Err(Refusal::CredentialUsed);
        }
        let location = format!("/{}/", self.prefix);
        // `Strict` would keep the cookie from the redirect, which begins at a local file.
        let cookie = format!("kinflow={}; Path={location}; HttpOnly; SameSite=Lax", self.session);
        Ok(Admission::First { cookie, location })
    }
}
