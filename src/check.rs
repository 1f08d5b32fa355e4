//! The question to the access-control service, and which parts of it key the answer.

use percent_encoding::percent_encode;

use crate::config::Config;
use crate::refusal::Refusal;
use crate::request::path::RESERVED;
use crate::request::query::value_if_named;
use crate::request::{Request, text};
use crate::rule::Rule;
use crate::tags::Tags;
use crate::text::cut;

/// These differ for each request and cannot change a verdict, so they stay out of the key.
const TRACE_HEADERS: [&str; 7] = [
    "x-request-id",
    "traceparent",
    "tracestate",
    "b3",
    "uber-trace-id",
    "x-amzn-trace-id",
    "x-cloud-trace-context",
];
const TRACE_PREFIXES: [&str; 2] = ["x-b3-", "x-datadog-"];

pub struct AccessControl {
    pub cluster: String,
    pub path_prefix: String,
    pub authority: Option<String>,
    pub request_headers: Vec<String>,
    pub credential_params: Vec<String>,
    pub target_header: String,
    pub identity_headers: Vec<String>,
}

/// What is sent to the service.
pub struct Check<'a> {
    pub method: &'a str,
    pub authority: &'a str,
    pub path: String,
    pub headers: Vec<(&'a str, &'a str)>,
    pub body: &'a [u8],
}

/// One thing that the cache key covers.
#[derive(Clone, Copy)]
pub enum Covered {
    Method,
    Authority,
    Header,
    PathAndQuery,
    Rule,
    Tag,
    Credential,
    CheckQuery,
}

/// A request under its rule: all that the check and its key are made from.
pub struct Question<'a> {
    pub config: &'a Config,
    pub rule: &'a Rule,
    pub request: &'a Request<'a>,
    pub tags: &'a Tags,
}

impl<'a> Question<'a> {
    /// Hands `cover` each part of the key, with its name and value.
    /// Refuses a request whose credentials the check could not carry faithfully.
    pub fn cover(&self, mut cover: impl FnMut(Covered, &str, &[u8])) -> Result<(), Refusal> {
        let Self { config, rule, request, tags } = self;
        cover(Covered::Method, "", request.method.as_bytes());
        cover(Covered::Authority, "", self.authority().as_bytes());
        for name in self.header_names() {
            if let Some(value) = self.header(name)? {
                cover(Covered::Header, name, value.as_bytes());
            }
        }
        let narrow =
            rule.cache_by.as_ref().filter(|by| by.iter().all(|tag| tags.get(*tag).is_some()));
        for name in &config.access_control.credential_params {
            if let (Some(value), Some(_)) = (request.query.raw(name)?, narrow) {
                cover(Covered::Credential, name, value.as_bytes());
            }
        }
        match narrow {
            Some(by) => {
                cover(Covered::Rule, &rule.name, b"");
                for &tag in by {
                    cover(Covered::Tag, config.tag_name(tag), tags.get(tag).unwrap_or_default());
                }
            }
            None => cover(Covered::PathAndQuery, "", request.path_and_query.as_bytes()),
        }
        for (name, value) in &rule.check_query {
            cover(Covered::CheckQuery, name, &value.verbatim(tags).unwrap_or_default());
        }
        Ok(())
    }

    pub fn check(&self, body: &'a [u8]) -> Check<'a> {
        let carried = |name| Some((name, self.header(name).ok()??));
        let mut headers: Vec<_> = self.header_names().filter_map(carried).collect();
        for (name, value) in self.request.headers.iter().filter(|(name, _)| is_trace_header(name)) {
            if let (Ok(name), Ok(value)) = (str::from_utf8(name), str::from_utf8(value))
                && headers.iter().all(|(carried, _)| *carried != name)
            {
                headers.push((name, value));
            }
        }
        let method = self.request.method;
        Check { method, authority: self.authority(), path: self.path(), headers, body }
    }

    fn authority(&self) -> &'a str {
        self.config.access_control.authority.as_deref().unwrap_or(self.request.authority)
    }

    fn header_names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let listed = &self.config.access_control.request_headers;
        // A body cannot be read without its type.
        let typed = self.rule.forward_body.is_some() && !listed.iter().any(|n| n == "content-type");
        listed.iter().map(String::as_str).chain(typed.then_some("content-type"))
    }

    fn header(&self, name: &str) -> Result<Option<&'a str>, Refusal> {
        let Some(value) = self.request.header(name)? else {
            return Ok(None);
        };
        let value = text(name, value)?;
        if name == "authorization" && is_two_credentials(value) {
            return Err(Refusal::conflict("header", name));
        }
        Ok(Some(value))
    }

    fn path(&self) -> String {
        let prefix = self.config.access_control.path_prefix.as_str();
        let set = &self.rule.check_query;
        if set.is_empty() {
            return [prefix, self.request.path_and_query].concat();
        }
        // The client's own value goes even when the tag is absent: it must not stand in for it.
        let mut pairs: Vec<String> = (self.request.query.pairs())
            .filter(|pair| set.iter().all(|(name, _)| value_if_named(pair, name).is_none()))
            .map(String::from)
            .collect();
        for (name, value) in set {
            if let Some(value) = value.verbatim(self.tags) {
                let name = percent_encode(name.as_bytes(), RESERVED);
                pairs.push(format!("{name}={}", percent_encode(&value, RESERVED)));
            }
        }
        let (path, _) = cut(self.request.path_and_query, b'?');
        [prefix, path, if pairs.is_empty() { "" } else { "?" }, &pairs.join("&")].concat()
    }
}

fn is_trace_header(name: &[u8]) -> bool {
    TRACE_HEADERS.iter().any(|known| name == known.as_bytes())
        || TRACE_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Envoy joins repeated `Authorization` headers with a comma. Within one credential, a comma
/// only separates `name=value` parameters.
fn is_two_credentials(value: &str) -> bool {
    let (first, rest) = cut(value, b',');
    if first.len() == value.len() {
        return false;
    }
    let is_parameter = |piece: &str| piece.trim_end_matches('=').contains('=');
    let first = first.trim();
    rest.split(',').any(|piece| piece.trim() != first) && !value.split(',').all(is_parameter)
}
