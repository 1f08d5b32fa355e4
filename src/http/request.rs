//! Reads a request, and refuses one that two readers could read differently.

use super::headers::{Conflict, Headers};
use super::refusal::{Reason, Refusal, Result};
use super::target::split_port;
use super::{cookies, path};

/// A request as the client sent it.
pub struct Request {
    pub headers: Headers,
    pub method: String,
    pub authority: String,
    pub path_and_query: String,
    /// In the one spelling that rules match.
    pub path: String,
    /// Where the path ends in `path_and_query`.
    path_end: usize,
}

impl Request {
    pub fn read(headers: Headers) -> Result<Self> {
        let headers = cookies::on_one_line(headers);
        let pseudo = |name| match headers.first(name) {
            Some(value) => text(name, value).map(String::from),
            None => Err(Reason::AmbiguousRequest.because(format!("The request has no {name}."))),
        };
        let path_and_query = pseudo(":path")?;
        if memchr::memchr(b'#', path_and_query.as_bytes()).is_some() {
            return Err(Reason::AmbiguousRequest.because("The path has a fragment."));
        }
        let (path, _) = path_and_query.split_once('?').unwrap_or((&path_and_query, ""));
        let (method, authority) = (pseudo(":method")?, pseudo(":authority")?);
        let (path_end, path) = (path.len(), path::normalize(path)?);
        Ok(Self { headers, method, authority, path_and_query, path, path_end })
    }

    /// The path as it was sent, and the query with its `?`.
    pub fn split_at_query(&self) -> (&str, &str) {
        self.path_and_query.split_at_checked(self.path_end).unwrap_or_default()
    }

    pub fn query(&self) -> &str {
        self.split_at_query().1.get(1..).unwrap_or_default()
    }

    /// Whether the path has nothing that servers and their patterns disagree about: no empty
    /// segment, no control character or line break, and nothing unescaped that should be escaped.
    pub fn has_plain_path(&self) -> bool {
        let (path, mut before) = (self.path.as_bytes(), 0);
        let breaks: [&[u8]; 6] = [b"%0", b"%1", b"%7F", b"%C2%85", b"%E2%80%A8", b"%E2%80%A9"];
        path.iter().enumerate().all(|(at, byte)| {
            match (std::mem::replace(&mut before, *byte), byte) {
                (b'/', b'/' | b';') => false,
                (_, b'%') => !breaks
                    .iter()
                    .any(|escape| path.get(at..).is_some_and(|it| it.starts_with(escape))),
                (_, b'a'..=b'z' | b'@'..=b'Z' | b'&'..=b';' | b'!' | b'$' | b'=' | b'_' | b'~') => {
                    true
                }
                _ => false,
            }
        })
    }

    /// `http` or `https`, as Envoy has it.
    pub fn scheme(&self) -> &'static str {
        let stated = self.headers.first("x-forwarded-proto").or(self.headers.first(":scheme"));
        if stated == Some(b"https") { "https" } else { "http" }
    }

    /// The memory that it holds.
    pub fn size(&self) -> usize {
        self.headers.size() + self.authority.len() + self.path_and_query.len() + self.path.len()
    }

    /// The host that rules match: lower case, with no port and no trailing dot.
    pub fn host(&self) -> String {
        let (host, _) = split_port(&self.authority);
        let host = host.strip_suffix('.').unwrap_or(host);
        host.to_ascii_lowercase()
    }

    pub fn header(&self, name: &str) -> Result<Option<&[u8]>> {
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
pub fn text<'a>(name: &str, value: &'a [u8]) -> Result<&'a str> {
    simdutf8::basic::from_utf8(value).map_err(|_| {
        Reason::AmbiguousRequest
            .because(format!("The header {name} is not UTF-8, so it cannot be checked."))
    })
}
