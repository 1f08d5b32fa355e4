//! Reads the service's answer as an allow, a deny or a failure.

use std::borrow::Cow;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use siphasher::sip::SipHasher13;

use crate::Millis;
use crate::http::headers::Headers;
use crate::http::target::{Target, TargetError};
use crate::model::access_control::AccessControl;
use crate::model::allow_list::Targets;

pub const MAX_DENY_BODY: usize = 4096;
const DENY_HEADERS: [&str; 3] = ["www-authenticate", "location", "content-type"];

/// What came back from a check. It has no headers if the connection broke.
#[derive(Default)]
pub struct Answer {
    pub headers: Headers,
    pub body: Vec<u8>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict<'a> {
    Allow(#[serde(borrow)] Allow<'a>),
    Deny(#[serde(borrow)] Deny<'a>),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Allow<'a> {
    /// A value for each identity header, or none at all.
    #[serde(borrow)]
    pub identity: Vec<&'a Bytes>,
    #[serde(borrow)]
    pub recorded: Option<Result<Target<'a>, TargetError>>,
    /// A value for each of `AccessControl::tag_headers`.
    #[serde(borrow)]
    pub tags: Vec<&'a Bytes>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Deny<'a> {
    pub status: u16,
    #[serde(borrow)]
    pub headers: Vec<(&'a str, &'a [u8])>,
    #[serde(borrow, with = "serde_bytes")]
    pub body: &'a [u8],
}

/// Why a check gave no verdict.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Failure {
    NoCluster,
    Unreachable,
    Timeout,
    BadStatus,
}

/// A verdict as the cache and waiting requests hold it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EncodedVerdict(#[serde(with = "serde_bytes")] pub Vec<u8>);

/// In the order of how much it is worth keeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum VerdictKind {
    /// Or a 200 that allows nothing.
    Denial,
    AnonymousAllow,
    /// With a hash of the user, by which the worker and the cache tell one from another.
    Allow(u64),
}

/// A verdict fresh from the service.
pub struct NewVerdict {
    pub encoded: EncodedVerdict,
    pub kind: VerdictKind,
    /// Whether it holds for other requests that would make the same check.
    pub shareable: bool,
    /// The longest that the answer itself lets it be reused.
    pub max_age: Option<Millis>,
}

impl Allow<'_> {
    /// A 200 with neither a target nor an identity shows no sign that anything was checked.
    pub fn is_blank(&self) -> bool {
        self.recorded.is_none() && self.is_anonymous()
    }

    pub fn is_anonymous(&self) -> bool {
        self.identity.iter().all(|value| value.is_empty())
    }

    /// The value of the identity header that names the user.
    pub fn user(&self, service: &AccessControl) -> Option<&[u8]> {
        Some(&***self.identity.get(service.user_header?)?).filter(|user| !user.is_empty())
    }

    fn user_hash(&self, service: &AccessControl) -> u64 {
        let mut hasher = SipHasher13::new();
        match self.user(service) {
            Some(user) => user.hash(&mut hasher),
            None => self.identity.hash(&mut hasher),
        }
        hasher.finish()
    }
}

impl EncodedVerdict {
    pub fn decode(&self) -> Option<Verdict<'_>> {
        postcard::from_bytes(&self.0).ok()
    }
}

impl Failure {
    pub const ALL: [Self; 4] = [Self::NoCluster, Self::Unreachable, Self::Timeout, Self::BadStatus];

    pub fn code(self) -> &'static str {
        match self {
            Self::NoCluster => "no-cluster",
            Self::Unreachable => "unreachable",
            Self::Timeout => "timeout",
            Self::BadStatus => "bad-status",
        }
    }
}

impl Answer {
    pub fn verdict(
        &self,
        service: &AccessControl,
        targets: &Targets,
    ) -> Result<NewVerdict, Failure> {
        let status = self.headers.first(":status").and_then(number).ok_or(Failure::Unreachable)?;
        // Envoy adds this to what the service sent, and not to the answers it makes up itself.
        let from_service = || self.headers.first("x-envoy-upstream-service-time").is_some();
        match status {
            200 => self.allow(service, targets),
            300..=499 if status != 408 && status != 429 => self.deny(status),
            503 if !from_service() => Err(Failure::Unreachable),
            504 if !from_service() => Err(Failure::Timeout),
            _ => Err(Failure::BadStatus),
        }
    }

    fn allow(&self, service: &AccessControl, targets: &Targets) -> Result<NewVerdict, Failure> {
        let read = |names: &[String]| -> Vec<_> {
            names.iter().map(|name| self.headers.joined(name)).collect()
        };
        let mut identity = read(&service.identity_headers);
        if identity.iter().all(Option::is_none) {
            identity.clear();
        }
        let tags = read(&service.tag_headers);
        let recorded = match self.headers.only(&service.target_header) {
            Ok(uri) => uri.map(|uri| {
                let target = Target::parse(uri, targets.default_port)?;
                Ok(targets.settle_scheme(target))
            }),
            Err(_) => Some(Err(TargetError::Repeated)),
        };
        let allow = Allow {
            identity: identity.iter().map(or_empty).collect(),
            recorded,
            tags: tags.iter().map(or_empty).collect(),
        };
        let kind = match () {
            () if allow.is_blank() => VerdictKind::Denial,
            () if allow.is_anonymous() => VerdictKind::AnonymousAllow,
            () => VerdictKind::Allow(allow.user_hash(service)),
        };
        let max_age = if allow.is_blank() { Some(0) } else { self.max_age() };
        Ok(NewVerdict { encoded: encode(&Verdict::Allow(allow)), kind, shareable: true, max_age })
    }

    fn deny(&self, status: u16) -> Result<NewVerdict, Failure> {
        let named = |name| self.headers.values(name).map(move |value| (name, value));
        let encoded = encode(&Verdict::Deny(Deny {
            status,
            headers: DENY_HEADERS.into_iter().flat_map(named).collect(),
            body: self.body.get(..MAX_DENY_BODY).unwrap_or(&self.body),
        }));
        // The service could not read the check, which may be down to a trace header outside the key.
        let shareable = !matches!(status, 400 | 413 | 414 | 431);
        let max_age = if shareable { self.max_age() } else { Some(0) };
        Ok(NewVerdict { encoded, kind: VerdictKind::Denial, shareable, max_age })
    }

    /// The strictest `Cache-Control` directive. `private` is none: each key is one caller's.
    fn max_age(&self) -> Option<Millis> {
        let limit = |directive: &[u8]| {
            let mut words = directive.split(|byte| matches!(byte, b'=' | b'"'));
            match words.next()?.trim_ascii().to_ascii_lowercase().as_slice() {
                b"no-store" | b"no-cache" => Some(0),
                b"max-age" | b"s-maxage" => {
                    let seconds: Option<Millis> = words.find(|w| !w.is_empty()).and_then(number);
                    Some(seconds.unwrap_or(0).saturating_mul(1000))
                }
                _ => None,
            }
        };
        let values = self.headers.values("cache-control");
        values.flat_map(|value| value.split(|byte| *byte == b',')).filter_map(limit).min()
    }
}

fn encode(verdict: &Verdict) -> EncodedVerdict {
    EncodedVerdict(postcard::to_extend(verdict, Vec::with_capacity(512)).unwrap_or_default())
}

fn or_empty<'a>(value: &'a Option<Cow<[u8]>>) -> &'a Bytes {
    Bytes::new(value.as_deref().unwrap_or_default())
}

fn number<N: std::str::FromStr>(text: &[u8]) -> Option<N> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}
