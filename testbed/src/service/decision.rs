//! Texera's access-control contract, as a plain function.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::LazyLock;

use bytes::Bytes;
use futures_util::{FutureExt, stream};
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use crate::User;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
}

impl Access {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Read => "READ",
            Self::Write => "WRITE",
        }
    }
}

/// What Texera keeps in its database.
#[derive(Clone, Debug, Default)]
pub struct Ledger {
    /// By user and unit.
    pub grants: HashMap<(u32, u32), Access>,
    /// Recorded URIs, by unit.
    pub uris: HashMap<u32, String>,
    /// Jupyter servers, by user.
    pub jupyter: HashMap<u32, String>,
    /// For a unit with no URI: allow and name no target, as Texera once did, instead of 403.
    pub allow_unrecorded: bool,
}

/// A request to the service.
#[derive(Clone, Debug, Default)]
pub struct Check {
    pub method: Method,
    /// With the query, and `/api/auth` in front.
    pub path: String,
    pub headers: HeaderMap,
    pub body: Bytes,
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Answer {
    pub fn status(status: u16) -> Self {
        Self { status, ..Self::default() }
    }

    pub fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        let value = HeaderValue::from_bytes(value.as_ref()).expect("a header value");
        self.headers.append(HeaderName::from_static(name), value);
        self
    }

    pub fn body(mut self, body: impl Into<Bytes>) -> Self {
        self.body = body.into();
        self
    }
}

static UNIT_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"/wsapi/workflow-websocket|/api/executions/\d+/stats/\d+|/api/executions/result/export|^(/api|/wsapi)?/pve(/|$)").unwrap()
});
static UNIT_IN_PATH: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:/api|/wsapi)?/pve/(?:pves/(\d+)$|(\d+)/[^/]+/packages/.)").unwrap()
});
static JUPYTER_PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^/jupyter/(\d+)(?:/|$)").unwrap());

/// What the service answers.
pub fn decide(ledger: &Ledger, check: &Check) -> Answer {
    let Some(asked) = check.path.strip_prefix("/api/auth") else {
        return Answer::status(404);
    };
    match check.method.as_str() {
        "GET" | "HEAD" | "POST" | "PUT" | "DELETE" => {}
        "OPTIONS" => return Answer::status(200).header("allow", "GET,POST,PUT,DELETE,OPTIONS"),
        _ => return Answer::status(405),
    }
    if bearer(check).is_some_and(|token| User::from_token(token).is_none()) {
        return Answer::status(401).header("www-authenticate", "Bearer realm=\"texera\"");
    }
    let (path, query) = asked.split_once('?').unwrap_or((asked, ""));
    let path = percent_decode_str(path).decode_utf8_lossy();
    let allow = if UNIT_PATH.is_match(&path) {
        unit(ledger, check, &path, query)
    } else {
        jupyter(ledger, &path)
    };
    allow.unwrap_or(Answer::status(403))
}

fn jupyter(ledger: &Ledger, path: &str) -> Option<Answer> {
    let user = JUPYTER_PATH.captures(path)?[1].parse().ok()?;
    Some(Answer::status(200).header("host", ledger.jupyter.get(&user)?))
}

fn unit(ledger: &Ledger, check: &Check, path: &str, query: &str) -> Option<Answer> {
    let in_path = || {
        let found = UNIT_IN_PATH.captures(path)?;
        Some(found.get(1).or(found.get(2))?.as_str().to_owned())
    };
    let cuid = field(query.as_bytes(), "cuid").or_else(in_path)?.parse().ok()?;
    let user = User::from_token(&token(check, query)?)?;
    let access = ledger.grants.get(&(user.id, cuid))?;

    let mut answer = Answer::status(200)
        .header("x-user-computing-unit-access", access.as_str())
        .header("x-user-id", user.id.to_string())
        .header("x-user-name", as_jetty_writes(&user.name));
    if let Some(email) = &user.email {
        answer = answer.header("x-user-email", as_jetty_writes(email));
    }
    match ledger.uris.get(&cuid) {
        Some(uri) => Some(answer.header("host", uri.trim())),
        None => ledger.allow_unrecorded.then_some(answer),
    }
}

/// Latin-1, with `?` for what it lacks.
fn as_jetty_writes(text: &str) -> Vec<u8> {
    text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect()
}

/// The first value of a field of a query or a form. An empty one is absent.
fn field(encoded: &[u8], name: &str) -> Option<String> {
    let (_, value) = form_urlencoded::parse(encoded).find(|(n, _)| n == name)?;
    (!value.is_empty()).then(|| value.into())
}

fn authorization(check: &Check) -> Option<&str> {
    let value = check.headers.get(AUTHORIZATION)?.to_str().ok()?;
    (!value.is_empty()).then_some(value)
}

fn bearer(check: &Check) -> Option<&str> {
    let (scheme, token) = authorization(check)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn token(check: &Check, query: &str) -> Option<String> {
    field(query.as_bytes(), "access-token")
        .or_else(|| bearer(check).or(authorization(check)).map(String::from))
        .or_else(|| token_in_body(check))
}

fn token_in_body(check: &Check) -> Option<String> {
    if check.method != Method::POST && check.method != Method::PUT {
        return None;
    }
    let content_type = check.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    if let Some(Ok(boundary)) = content_type.map(multer::parse_boundary) {
        // The whole body is at hand, so this never waits.
        return token_in_parts(check.body.clone(), boundary).now_or_never()?;
    }
    match serde_json::from_slice::<serde_json::Value>(&check.body) {
        Ok(json) => json["token"].as_str().map(String::from),
        Err(_) => field(&check.body, "token"),
    }
}

async fn token_in_parts(body: Bytes, boundary: String) -> Option<String> {
    let mut parts = multer::Multipart::new(stream::iter([Ok::<_, Infallible>(body)]), boundary);
    loop {
        let part = parts.next_field().await.ok()??;
        if part.name() == Some("token") {
            return part.text().await.ok();
        }
    }
}
