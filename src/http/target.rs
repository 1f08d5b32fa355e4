//! Addresses in one canonical spelling, so that what is checked is what is forwarded.

use std::borrow::Cow;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::word_length;

const MAX_URI: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub enum TargetHost {
    /// Lower case, with no trailing dot.
    Name(String),
    /// Never an IPv4-mapped IPv6 address.
    Ip(IpAddr),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target<'a> {
    #[serde(borrow)]
    authority: Cow<'a, str>,
    ip: Option<IpAddr>,
    port: u16,
    scheme: Scheme,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Scheme {
    Http,
    Https,
    /// The address was written without one, so the allow-list chooses.
    Unstated,
}

/// Why an address is unusable. It never quotes the address, which may hold a password.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum TargetError {
    Malformed,
    Scheme,
    UserInfo,
    Repeated,
}

impl TargetError {
    pub fn message(self) -> &'static str {
        match self {
            Self::Malformed => "The unit's recorded address is not a host, host:port or URL.",
            Self::Scheme => "The unit's recorded address is not http, https, ws or wss.",
            Self::UserInfo => "The unit's recorded address holds user info.",
            Self::Repeated => "The unit has more than one recorded address.",
        }
    }
}

pub fn split_port(authority: &str) -> (&str, Option<&str>) {
    match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    }
}

/// With `_`, which resolvers take and Docker's container names have.
fn is_labels(mut name: &[u8]) -> bool {
    loop {
        let length = word_length(name);
        match (length, name.get(length..)) {
            (1..=63, Some([])) => return true,
            (1..=63, Some([b'.', rest @ ..])) => name = rest,
            _ => return false,
        }
    }
}

impl TargetHost {
    /// Reads a name, an IPv4 address in any spelling that a resolver would, or bracketed IPv6.
    pub fn parse(text: &str) -> Option<Self> {
        let name = text.strip_suffix('.').unwrap_or(text);
        let is_name = name.len() <= 253 && is_labels(name.as_bytes());
        let numeric = |label: &str| label.starts_with(|first: char| first.is_ascii_digit());
        // `url` is built without its Unicode tables, so it is shown only what may be an address.
        if text.starts_with('[') || (is_name && name.split('.').all(numeric)) {
            match url::Host::parse(text).ok()? {
                url::Host::Ipv4(ip) => return Some(Self::Ip(ip.into())),
                url::Host::Ipv6(ip) => return Some(Self::Ip(ip.to_canonical())),
                url::Host::Domain(_) => {}
            }
        }
        // To a resolver, what ends in a number is no name.
        let is_number =
            |label| numeric(label) && !matches!(url::Host::parse(label), Ok(url::Host::Domain(_)));
        (is_name && !name.rsplit('.').next().is_some_and(is_number))
            .then(|| Self::Name(name.to_ascii_lowercase()))
    }
}

impl Target<'_> {
    pub fn new(host: TargetHost, port: u16, scheme: Scheme) -> Self {
        let (authority, ip) = match host {
            TargetHost::Name(name) => {
                ([&name, ":", itoa::Buffer::new().format(port)].concat(), None)
            }
            TargetHost::Ip(ip @ IpAddr::V4(_)) => (format!("{ip}:{port}"), Some(ip)),
            TargetHost::Ip(ip @ IpAddr::V6(_)) => (format!("[{ip}]:{port}"), Some(ip)),
        };
        Self { authority: authority.into(), ip, port, scheme }
    }

    /// Reads a recorded URI: `host:port`, a bare host, or a URL whose path is ignored.
    pub fn parse(uri: &[u8], default_port: u16) -> Result<Self, TargetError> {
        let uri =
            simdutf8::basic::from_utf8(uri.trim_ascii()).map_err(|_| TargetError::Malformed)?;
        if uri.len() > MAX_URI {
            return Err(TargetError::Malformed);
        }
        let (scheme, rest) = uri.split_once(':').unwrap_or_default();
        let (scheme, rest) =
            rest.strip_prefix("//").map_or((None, uri), |rest| (Some(scheme), rest));
        let (stated, default_port) = match scheme.map(str::to_ascii_lowercase).as_deref() {
            None => (Scheme::Unstated, default_port),
            Some("http" | "ws") => (Scheme::Http, 80),
            Some("https" | "wss") => (Scheme::Https, 443),
            Some(_) => return Err(TargetError::Scheme),
        };
        let end = memchr::memchr3(b'/', b'?', b'#', rest.as_bytes());
        let authority = end.and_then(|end| rest.get(..end)).unwrap_or(rest);
        if memchr::memchr(b'@', authority.as_bytes()).is_some() {
            return Err(TargetError::UserInfo);
        }
        if scheme.is_none() && end.is_some() {
            return Err(TargetError::Malformed);
        }
        // Not `url::Url`, which drops a port of 80, skips tabs and reads `\` as `/`.
        let (host, port) = split_port(authority);
        let port = match port {
            None => Some(default_port),
            Some(port) => port.parse().ok().filter(|_| !port.starts_with('+')),
        };
        match (TargetHost::parse(host), port) {
            (Some(host), Some(port @ 1..)) => Ok(Self::new(host, port, stated)),
            _ => Err(TargetError::Malformed),
        }
    }

    pub fn into_owned(self) -> Target<'static> {
        Target { authority: self.authority.into_owned().into(), ..self }
    }

    /// `host:port`, the port always written out.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    pub fn host(&self) -> &str {
        split_port(&self.authority).0
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.ip
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn scheme(&self) -> &'static str {
        if self.is_tls() { "https" } else { "http" }
    }

    pub fn is_tls(&self) -> bool {
        self.scheme == Scheme::Https
    }

    /// Settles the scheme, if the address stated none.
    pub fn or_scheme(mut self, needs_tls: impl FnOnce(&Self) -> bool) -> Self {
        if self.scheme == Scheme::Unstated {
            self.scheme = if needs_tls(&self) { Scheme::Https } else { Scheme::Http };
        }
        self
    }
}
