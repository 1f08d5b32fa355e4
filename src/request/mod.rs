//! Reads a request, and refuses one that two readers could read differently.

pub mod path;
pub mod query;

use std::borrow::Cow;

use crate::headers::{Conflict, Headers};
use crate::refusal::{Reason, Refusal};
use crate::target::split_port;
use crate::text::cut;
use query::Query;

/// A request as the client sent it.
pub struct Request<'a> {
    pub headers: &'a Headers,
    pub method: &'a str,
    pub authority: &'a str,
    pub path_and_query: &'a str,
    /// In the one spelling that rules match.
    pub path: Cow<'a, str>,
    pub query: Query<'a>,
}

impl<'a> Request<'a> {
    pub fn read(headers: &'a Headers) -> Result<Self, Refusal> {
        let pseudo = |name| match headers.first(name) {
            Some(value) => text(name, value),
            None => Err(Reason::AmbiguousRequest.because(format!("The request has no {name}."))),
        };
        let path_and_query = pseudo(":path")?;
        if memchr::memchr(b'#', path_and_query.as_bytes()).is_some() {
            return Err(Reason::AmbiguousRequest.because("The path has a fragment."));
        }
        let (path, query) = cut(path_and_query, b'?');
        Ok(Self {
            headers,
            method: pseudo(":method")?,
            authority: pseudo(":authority")?,
            path_and_query,
            path: path::normalize(path)?,
            query: Query(query),
        })
    }

    /// The host that rules match: lower case, with no port and no trailing dot.
    pub fn host(&self) -> Cow<'a, str> {
        let (host, _) = split_port(self.authority);
        let host = host.strip_suffix('.').unwrap_or(host);
        if host.bytes().any(|byte| byte.is_ascii_uppercase()) {
            Cow::Owned(host.to_ascii_lowercase())
        } else {
            Cow::Borrowed(host)
        }
    }

    pub fn header(&self, name: &str) -> Result<Option<&'a [u8]>, Refusal> {
        self.headers.only(name).map_err(|Conflict| Refusal::conflict("header", name))
    }

    /// A WebSocket's frames arrive as its request's body, and never end.
    pub fn is_upgrade(&self) -> bool {
        self.method == "GET" && self.headers.first("upgrade").is_some()
    }

    pub fn content_length(&self) -> Option<u64> {
        str::from_utf8(self.headers.first("content-length")?).ok()?.parse().ok()
    }
}

/// A callout carries only UTF-8, and a header that the service saw otherwise proves nothing.
pub fn text<'a>(name: &str, value: &'a [u8]) -> Result<&'a str, Refusal> {
    simdutf8::basic::from_utf8(value).map_err(|_| {
        Reason::AmbiguousRequest
            .because(format!("The header {name} is not UTF-8, so it cannot be checked."))
    })
}
