//! The filter's own answers.

use std::borrow::Cow;

/// Why the filter itself turns a request away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reason {
    AmbiguousRequest,
    NoRule,
    BodyTimeout,
    BodyTooLarge,
    UnknownPolicy,
    NoTarget,
    BadTarget,
    TargetNotAllowed,
    TlsUnavailable,
    AccessControlUnavailable,
    Overloaded,
}

impl Reason {
    pub const COUNT: usize = Self::Overloaded as usize + 1;

    pub fn code(self) -> &'static str {
        match self {
            Self::AmbiguousRequest => "ambiguous-request",
            Self::NoRule => "no-rule",
            Self::BodyTimeout => "body-timeout",
            Self::BodyTooLarge => "body-too-large",
            Self::UnknownPolicy => "unknown-policy",
            Self::NoTarget => "no-target",
            Self::BadTarget => "bad-target",
            Self::TargetNotAllowed => "target-not-allowed",
            Self::TlsUnavailable => "tls-unavailable",
            Self::AccessControlUnavailable => "access-control-unavailable",
            Self::Overloaded => "overloaded",
        }
    }

    /// Never 401, which logs a Texera user out.
    pub fn status(self) -> u16 {
        match self {
            Self::AmbiguousRequest => 400,
            Self::NoRule => 404,
            Self::BodyTimeout => 408,
            Self::BodyTooLarge => 413,
            Self::UnknownPolicy => 500,
            Self::NoTarget | Self::BadTarget | Self::TargetNotAllowed | Self::TlsUnavailable => 502,
            Self::AccessControlUnavailable | Self::Overloaded => 503,
        }
    }

    pub fn because(self, sentence: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { reason: self, sentence: sentence.into(), target: None }
    }
}

#[derive(Debug, PartialEq)]
pub struct Refusal {
    pub reason: Reason,
    /// Goes to the client, so it holds no address and nothing that the client sent.
    pub sentence: Cow<'static, str>,
    /// The refused address, for the operator's logs alone.
    pub target: Option<String>,
}

impl Refusal {
    /// `what` is a kind of thing, and `name` comes from the configuration.
    pub fn conflict(what: &str, name: &str) -> Self {
        Reason::AmbiguousRequest.because(format!("The {what} {name} has more than one value."))
    }

    pub fn headers(&self) -> Vec<(&'static str, &'static [u8])> {
        let mut headers = vec![
            ("x-cu-router-reason", self.reason.code().as_bytes()),
            ("content-type", b"application/json"),
            ("cache-control", b"no-store"),
        ];
        if self.reason.status() == 503 {
            headers.push(("retry-after", b"1"));
        }
        headers
    }

    pub fn body(&self) -> String {
        let message = serde_json::to_string(&self.sentence).unwrap_or_default();
        format!("{{\"reason\":\"{}\",\"message\":{message}}}\n", self.reason.code())
    }
}
