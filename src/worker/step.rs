//! A stream's next step, and the one function that carries it out and counts it.

use super::context::Context;
use super::metrics::{CloseCause, Event, NO_RULE, Outcome};
use super::proxy::{Reply, StreamId};
use super::stream::{CacheStatus, Record};
use crate::http::headers::Edits;
use crate::http::refusal::{Reason, Refusal};
use crate::pipeline::verdict::{Deny, EncodedVerdict, Verdict};

pub enum Step {
    Forward(Edits),
    /// Passes on the service's denial.
    Deny(EncodedVerdict),
    Refuse(Refusal),
    CollectBody,
    /// For a check, or for the next recheck.
    Wait,
    Close(CloseCause),
}

/// What a step leaves of a stream.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    /// It goes on to the next filter.
    Continue,
    /// It stays where it is, and a client that sends more is slowed down.
    Wait,
    /// It stays where it is, and Envoy buffers its body.
    CollectBody,
    /// It has been answered or closed.
    Done,
}

pub fn unavailable() -> Refusal {
    Reason::AccessControlUnavailable
        .because("The access-control service gave no verdict. Try again shortly.")
}

pub fn act(cx: &mut Context, id: StreamId, record: &mut Record, step: Step) -> Flow {
    match step {
        Step::CollectBody => return Flow::CollectBody,
        Step::Wait => return Flow::Wait,
        Step::Forward(edits) if cx.proxy.edit_request(id, &edits) => {
            record_outcome(cx, id, record, Outcome::Allowed);
            return Flow::Continue;
        }
        Step::Forward(_) => {
            let refusal =
                Reason::AmbiguousRequest.because("The request's headers could not be set.");
            refuse(cx, id, record, refusal);
        }
        Step::Deny(verdict) => match verdict.decode() {
            Some(Verdict::Deny(Deny { status, headers, body })) => {
                record_outcome(cx, id, record, Outcome::Denied);
                cx.proxy.reply(id, &Reply { status, headers: &headers, body, outcome: "denied" });
            }
            _ => refuse(cx, id, record, unavailable()),
        },
        Step::Refuse(refusal) => refuse(cx, id, record, refusal),
        Step::Close(cause) => {
            cx.metrics.count(Event::Closed(cause));
            set_log_fields(cx, id, record, &["closed-", cause.code()].concat());
            cx.proxy.close(id);
        }
    }
    Flow::Done
}

fn refuse(cx: &mut Context, id: StreamId, record: &mut Record, mut refusal: Refusal) {
    let reason = refusal.reason;
    let (status, outcome) = reason.status_and_code();
    record.target = refusal.target.take();
    record_outcome(cx, id, record, Outcome::Refused(reason));
    if let Some(advice) = advice(reason) {
        let rule = cx.config.rule_name(record.rule).unwrap_or(NO_RULE);
        let (target, message) = (record.target.as_deref().unwrap_or("-"), &refusal.message);
        cx.warn(outcome, || {
            format!("{outcome} (rule {rule}, target {target}): {message} {advice}")
        });
    }
    let (headers, body) = (&refusal.headers(), refusal.body());
    cx.proxy.reply(id, &Reply { status, headers, body: body.as_bytes(), outcome });
}

fn record_outcome(cx: &mut Context, id: StreamId, record: &Record, outcome: Outcome) {
    cx.metrics.count(Event::Request(record.rule, outcome));
    set_log_fields(cx, id, record, if outcome == Outcome::Allowed { "-" } else { outcome.code() });
}

/// One string, since each call into Envoy costs more than building it.
fn set_log_fields(cx: &mut Context, id: StreamId, record: &Record, reason: &str) {
    let rule = cx.config.rule_name(record.rule).unwrap_or("-");
    let cache = record.cache.map_or("-", CacheStatus::code);
    let target = record.target.as_deref().unwrap_or("-");
    let fields = ["rule=", rule, " cache=", cache, " reason=", reason, " target=", target];
    cx.proxy.set_log_fields(id, &fields.concat());
}

/// For the refusals that an operator has to act on. A failed check has a line of its own.
fn advice(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::BodyTimeout => {
            "Unless the client was slow, Envoy withheld it: forwardBody needs \
             allow_on_headers_stop_iteration: true in the Wasm plugin's configuration."
        }
        Reason::UnknownPolicy => "Fix the route's cu-router-policy annotation, or add the policy.",
        Reason::NoTarget => "Record the unit's URI, or add an outbound.",
        Reason::BadTarget => "Fix the unit's recorded URI, or narrow the rule's match.",
        Reason::TargetNotAllowed => "If it should be, add it to targets.allow.",
        Reason::TlsUnavailable => "Set targets.schemeHeader, and give Envoy a TLS route.",
        Reason::Overloaded => "Look for a slow access-control service, or add workers.",
        Reason::RequestTooLong => "If users send such requests, match them by template or prefix.",
        Reason::AmbiguousRequest
        | Reason::NoRule
        | Reason::BodyTooLarge
        | Reason::AccessControlUnavailable => return None,
    })
}
