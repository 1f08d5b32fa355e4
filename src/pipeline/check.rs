//! The check: what the access-control service is asked about a request.

use std::borrow::Cow;

use percent_encoding::percent_encode;

use crate::http::cookies;
use crate::http::path::RESERVED;
use crate::http::query::split_pair;
use crate::http::refusal::{Refusal, Result};
use crate::http::request::{Request, text};
use crate::model::access_control::{AccessControl, CheckStyle, FORWARDED_HEADERS};
use crate::model::rule::Rule;
use crate::model::tags::Tags;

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

/// What is sent to the service.
pub struct Check<'a> {
    pub method: &'a str,
    pub authority: &'a str,
    pub path: String,
    pub headers: Vec<(&'a str, Cow<'a, str>)>,
    pub body: &'a [u8],
}

/// A request under its rule: all that the check and its key are made from.
pub struct CheckInput<'a> {
    pub service: &'a AccessControl,
    pub rule: &'a Rule,
    pub request: &'a Request,
    pub tags: &'a Tags,
}

impl<'a> CheckInput<'a> {
    pub fn check(&self, body: &'a [u8]) -> Check<'a> {
        let Self { service, request, .. } = *self;
        let names =
            service.request_headers.iter().map(String::as_str).chain(self.context_headers());
        let mut headers = Vec::with_capacity(8);
        headers.extend(names.filter_map(|name| Some((name, self.header(name).ok()??))));
        for (name, value) in request.headers.iter().filter(|(name, _)| is_trace_header(name)) {
            if let (Ok(name), Ok(value)) = (str::from_utf8(name), str::from_utf8(value))
                && headers.iter().all(|(carried, _)| *carried != name)
            {
                headers.push((name, value.into()));
            }
        }
        let (method, path) = match &service.style {
            CheckStyle::Prefix(prefix) => (&*request.method, [&**prefix, &self.uri()].concat()),
            CheckStyle::ForwardAuth(path) => {
                let described =
                    [&request.method, request.scheme(), &request.authority].map(Cow::from);
                headers.extend(
                    FORWARDED_HEADERS.into_iter().zip(described.into_iter().chain([self.uri()])),
                );
                ("GET", path.clone())
            }
        };
        Check { method, authority: self.authority(), path, headers, body }
    }

    pub fn authority(&self) -> &'a str {
        self.service.authority.as_deref().unwrap_or(&self.request.authority)
    }

    /// The client's headers that the check carries, and that are no credentials.
    pub fn context_headers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let AccessControl { request_headers, context_headers, .. } = self.service;
        let mut listed = request_headers.iter().chain(context_headers);
        // A body cannot be read without its type.
        let typed = self.rule.forward_body.is_some() && !listed.any(|name| name == "content-type");
        context_headers.iter().map(String::as_str).chain(typed.then_some("content-type"))
    }

    /// The header as the check carries it.
    pub fn header(&self, name: &str) -> Result<Option<Cow<'a, str>>> {
        let Some(value) = self.request.header(name)? else {
            return Ok(None);
        };
        if name == "cookie" && !self.service.cookies.is_empty() {
            let value = cookies::select(value, |name| self.service.carries_cookie(name));
            return Ok((!value.is_empty()).then_some(text(name, &value)?.to_owned().into()));
        }
        let value = text(name, value)?;
        if name == "authorization" && is_two_credentials(value) {
            return Err(Refusal::conflict("header", name));
        }
        Ok(Some(value.into()))
    }

    /// The client's path and query, with the rule's `checkQuery`.
    fn uri(&self) -> Cow<'a, str> {
        let set = &self.rule.check_query;
        if set.is_empty() {
            return self.request.path_and_query.as_str().into();
        }
        // The client's own value goes even when the tag is absent: it must not stand in for it.
        let is_set =
            |name: &[u8]| set.binary_search_by(|(known, _)| known.as_bytes().cmp(name)).is_ok();
        let sent = self.request.query().split_terminator('&');
        let mut pairs: Vec<_> =
            sent.filter(|pair| !is_set(&split_pair(pair).0)).map(String::from).collect();
        for (name, value) in set {
            if let Some(value) = value.verbatim(self.tags) {
                let name = percent_encode(name.as_bytes(), RESERVED);
                pairs.push(format!("{name}={}", percent_encode(&value, RESERVED)));
            }
        }
        let (path, _) = self.request.split_at_query();
        [path, if pairs.is_empty() { "" } else { "?" }, &pairs.join("&")].concat().into()
    }
}

fn is_trace_header(name: &[u8]) -> bool {
    TRACE_HEADERS.iter().any(|known| name == known.as_bytes())
        || TRACE_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

/// Envoy joins repeated `Authorization` headers with a comma. Within one credential, a comma
/// only separates `name=value` parameters, or stands in a quoted value.
fn is_two_credentials(value: &str) -> bool {
    if memchr::memchr(b',', value.as_bytes()).is_none() {
        return false;
    }
    let (mut quoted, mut escaped) = (false, false);
    let separates = |char: char| {
        quoted ^= char == '"' && !escaped;
        escaped = quoted && char == '\\' && !escaped;
        char == ',' && !quoted
    };
    let pieces: Vec<_> = value.split(separates).map(str::trim).collect();
    let is_parameter = |piece: &&str| piece.trim_end_matches('=').contains('=');
    pieces.iter().any(|piece| Some(piece) != pieces.first()) && !pieces.iter().all(is_parameter)
}
