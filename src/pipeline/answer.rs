//! Reads the service's answer as an allow, a denial or a failure.

use std::borrow::Cow;

use serde_bytes::Bytes;

use super::credentials::is_issued;
use super::verdict::{
    Allow, Deny, EncodedVerdict, Failure, NewVerdict, NotKept, Verdict, VerdictKind,
};
use crate::Millis;
use crate::http::headers::{FRAMING, Headers, same_name};
use crate::http::is_token;
use crate::http::refusal::REASON_HEADER;
use crate::http::target::{Target, TargetError};
use crate::model::access_control::AccessControl;
use crate::model::allow_list::Targets;
use crate::model::rule::Rule;

pub const MAX_DENY_BODY: usize = 256 << 10;
/// Beside `FRAMING`, these end at the next hop, or would pass for the filter's own.
const NOT_FOR_THE_CLIENT: [&str; 5] =
    ["keep-alive", "proxy-connection", "trailer", "proxy-authenticate", REASON_HEADER];

/// What came back from a check.
#[derive(Default)]
pub struct Answer {
    pub headers: Headers,
    pub body: Vec<u8>,
}

impl Answer {
    pub fn verdict(
        &self,
        service: &AccessControl,
        targets: &Targets,
        rule: &Rule,
    ) -> Result<NewVerdict, Failure> {
        let status = self.status().ok_or(Failure::Unreachable)?;
        // Envoy adds this to what the service sent, and not to the answers it makes up itself.
        let from_service = || self.headers.first("x-envoy-upstream-service-time").is_some();
        match status {
            _ if service.allow_statuses.contains(&status) => Ok(self.allow(service, targets, rule)),
            300..=499 if status != 408 && status != 429 => Ok(self.deny(service, status)),
            503 if !from_service() => Err(Failure::Unreachable),
            504 if !from_service() => Err(Failure::Timeout),
            _ => Err(Failure::BadStatus),
        }
    }

    /// Envoy ended the check with no response, not even one of its own making.
    pub fn is_reset(&self) -> bool {
        self.headers.iter().next().is_none()
    }

    /// When a service that is busy asks to be tried again: seconds, or a date.
    pub fn retry_after(&self) -> Option<&[u8]> {
        let is_sane = |value: &&[u8]| {
            value.len() <= 64
                && value.iter().all(|byte| byte.is_ascii_alphanumeric() || b" ,:".contains(byte))
        };
        let value = self.headers.only("retry-after").ok()?.filter(is_sane);
        value.filter(|_| matches!(self.status(), Some(429 | 503)))
    }

    fn status(&self) -> Option<u16> {
        self.headers.first(":status").and_then(number)
    }

    fn allow(&self, service: &AccessControl, targets: &Targets, rule: &Rule) -> NewVerdict {
        let read = |names: &[String]| -> Vec<_> {
            names.iter().map(|name| self.headers.joined(name)).collect()
        };
        let (mut identity, tags) = (read(&service.identity_headers), read(&service.tag_headers));
        if identity.iter().all(Option::is_none) {
            identity.clear();
        }
        let parse = |uri| Ok(targets.settle_scheme(Target::parse(uri, targets.default_port)?));
        let removable = |name: &String| is_token(name) && !FRAMING.contains(&&**name);
        let for_client = service.client_headers.iter().filter(|name| *name != "set-cookie");
        let allow = Allow {
            identity: identity.iter().map(or_empty).collect(),
            recorded: match self.headers.only(&service.target_header) {
                Ok(uri) => uri.map(parse),
                Err(_) => Some(Err(TargetError::Repeated)),
            },
            tags: tags.iter().map(or_empty).collect(),
            remove: self.headers.list("x-envoy-auth-headers-to-remove").filter(removable).collect(),
            client_headers: for_client
                .flat_map(|name| self.headers.values(name).map(|value| (&**name, value)))
                .collect(),
        };
        let named = service.identity_headers.iter().zip(&allow.identity);
        let issued = named
            .chain(service.tag_headers.iter().zip(&allow.tags))
            .map(|(name, value)| (&**name, &***value))
            .chain(allow.client_headers.iter().copied())
            .any(|(name, value)| is_issued(name, value))
            .then_some(NotKept::HoldsCredential);
        let (kind, unfit) = match () {
            () if allow.is_blank() && !rule.allow_anonymous => {
                (VerdictKind::Denial, Some(NotKept::NoIdentity))
            }
            () if allow.is_anonymous() => (VerdictKind::AnonymousAllow, issued),
            () => (VerdictKind::Allow(allow.user_hash(service)), issued),
        };
        let cookies = self.headers.values("set-cookie").map(Vec::from).collect();
        let encoded = EncodedVerdict::new(&Verdict::Allow(allow));
        NewVerdict { encoded, kind, max_age: self.max_age(service), unfit, cookies }
    }

    fn deny(&self, service: &AccessControl, status: u16) -> NewVerdict {
        let hop_by_hop: Vec<_> = self.headers.list("connection").collect();
        let own = || service.identity_headers.iter().chain([&service.target_header]);
        let is_for_client = |name: &&str| {
            is_token(name)
                && !name.starts_with("x-envoy-")
                && !FRAMING.iter().chain(&NOT_FOR_THE_CLIENT).any(|other| other == name)
                && !own()
                    .chain(&hop_by_hop)
                    .any(|other| same_name(other.as_bytes(), name.as_bytes()))
        };
        let passed =
            |(name, value)| Some((str::from_utf8(name).ok().filter(is_for_client)?, value));
        let headers: Vec<_> = self.headers.iter().filter_map(passed).collect();
        let body = self.body.get(..MAX_DENY_BODY).unwrap_or(&self.body);
        let unfit = match status {
            _ if self.headers.first("set-cookie").is_some() => Some(NotKept::SetsCookie),
            // The fault may lie in a trace header, which is outside the key.
            400 | 413 | 414 | 431 => Some(NotKept::UnreadableCheck),
            _ if headers.iter().any(|(name, value)| is_issued(name, value)) => {
                Some(NotKept::HoldsCredential)
            }
            _ => None,
        };
        let encoded = EncodedVerdict::new(&Verdict::Deny(Deny { status, headers, body }));
        let (kind, cookies) = (VerdictKind::Denial, Vec::new());
        NewVerdict { encoded, kind, max_age: self.max_age(service), unfit, cookies }
    }

    /// The strictest `Cache-Control` directive. `private` is none: each key is one caller's.
    fn max_age(&self, service: &AccessControl) -> Option<Millis> {
        let limit = |directive: String| {
            let mut words = directive.split(['=', '"']);
            match words.next()?.trim() {
                "no-store" | "no-cache" => Some(0),
                "max-age" | "s-maxage" => {
                    let seconds = words.find(|word| !word.is_empty()).map(str::as_bytes);
                    Some(seconds.and_then(number::<Millis>).unwrap_or(0).saturating_mul(1000))
                }
                _ => None,
            }
        };
        self.headers
            .list("cache-control")
            .filter_map(limit)
            .min()
            .filter(|_| !service.ignore_cache_control)
    }
}

fn or_empty<'a>(value: &'a Option<Cow<[u8]>>) -> &'a Bytes {
    Bytes::new(value.as_deref().unwrap_or_default())
}

fn number<N: std::str::FromStr>(text: &[u8]) -> Option<N> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}
