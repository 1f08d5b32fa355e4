//! Acts on a request's verdict: forwards it, passes on the denial, or refuses.

use super::admit::unavailable;
use super::host::{Host, Reply, StreamId};
use super::metrics::{Event, NO_RULE, Outcome};
use super::stream::{Open, Source, State, Stream};
use super::{Flow, Worker, recheck};
use crate::cache::Dated;
use crate::refusal::{Reason, Refusal};
use crate::verdict::{Allow, Deny, Verdict};
use crate::{Millis, forward, way};

/// What is told of a stream: which it is, its rule if one matched, and its verdict's source.
pub type Label = (StreamId, Option<usize>, Option<Source>);

impl Stream {
    pub fn label(&self) -> Label {
        (self.id, Some(self.plan.rule), self.source)
    }
}

impl Worker {
    pub(super) fn conclude(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
        verdict: Dated,
    ) -> Flow {
        let forwarded = match verdict.packed.unpack() {
            Some(Verdict::Allow(allow)) => self.forward(host, &mut stream, &allow),
            Some(Verdict::Deny(Deny { status, headers, body })) => {
                self.tell(host, stream.label(), Outcome::Denied, "-");
                host.reply(
                    stream.id,
                    &Reply { status, headers: &headers, body, outcome: "denied" },
                );
                return Flow::Hold;
            }
            None => Err(unavailable()),
        };
        let target = match forwarded {
            Ok(target) => target,
            Err(refusal) => return self.refuse(host, now, stream.label(), &refusal),
        };
        self.tell(host, stream.label(), Outcome::Allowed, &target);
        let recheck_at = Some(recheck::next_after(&stream.plan, now));
        stream.state = State::Open(Open { verdict, recheck_at, failing_since: None, target });
        self.streams.keep(stream);
        Flow::Continue
    }

    /// Points the request at its unit, and returns the unit's address.
    fn forward(
        &mut self,
        host: &mut impl Host,
        stream: &mut Stream,
        allow: &Allow,
    ) -> Result<String, Refusal> {
        let config = &*self.config;
        let rule = config.rules.get(stream.plan.rule).ok_or_else(unavailable)?;
        let tags = &mut stream.plan.tags;
        let guarded = way::route(config, rule, tags, allow, self.random.u32(..))?;
        let edits = forward::edits(config, rule, &stream.headers, tags, allow, &guarded)?;
        if !host.edit_request(stream.id, &edits) {
            return Err(Reason::AmbiguousRequest.because("The request's headers could not be set."));
        }
        Ok(guarded.target().authority().to_owned())
    }

    pub(super) fn refuse(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        label: Label,
        refusal: &Refusal,
    ) -> Flow {
        let (id, rule, _) = label;
        let Refusal { reason, sentence, target } = refusal;
        let target = target.as_deref().unwrap_or("-");
        self.tell(host, label, Outcome::Refused(*reason), target);
        if let Some(advice) = advice(*reason) {
            let rule = self.config.rule_name(rule).unwrap_or(NO_RULE);
            self.warnings.warn(host, now, *reason, || {
                format!("{} (rule {rule}, target {target}): {sentence} {advice}", reason.code())
            });
        }
        let (headers, body) = (&refusal.headers(), refusal.body());
        let (status, outcome) = (reason.status(), reason.code());
        host.reply(id, &Reply { status, headers, body: body.as_bytes(), outcome });
        Flow::Hold
    }

    fn tell(&mut self, host: &mut impl Host, label: Label, outcome: Outcome, target: &str) {
        self.metrics.count(Event::Request(label.1, outcome));
        let reason = if matches!(outcome, Outcome::Allowed) { "-" } else { outcome.code() };
        self.note(host, label, reason, target);
    }

    /// One string, since each call into Envoy costs more than building it.
    pub(super) fn note(
        &self,
        host: &mut impl Host,
        (id, rule, source): Label,
        reason: &str,
        target: &str,
    ) {
        let rule = self.config.rule_name(rule).unwrap_or("-");
        let cache = source.map_or("-", Source::code);
        host.note(
            id,
            &["rule=", rule, " cache=", cache, " reason=", reason, " target=", target].concat(),
        );
    }
}

/// For the refusals that an operator has to act on. A failed check has a line of its own.
fn advice(reason: Reason) -> Option<&'static str> {
    Some(match reason {
        Reason::BodyTimeout => {
            "Unless the client was slow, Envoy withheld it: forwardBody needs \
             allow_on_headers_stop_iteration: true in the Wasm plugin's configuration."
        }
        Reason::UnknownPolicy => "Mend the route's cu-router-policy annotation, or add the policy.",
        Reason::NoTarget => "Record the unit's URI, or add an outbound.",
        Reason::BadTarget => "Mend the unit's recorded URI, or narrow the rule's match.",
        Reason::TargetNotAllowed => "If it should be, add it to targets.allow.",
        Reason::TlsUnavailable => "Set targets.schemeHeader, and give Envoy a TLS route.",
        Reason::Overloaded => "Look for a slow access-control service, or add workers.",
        Reason::AmbiguousRequest
        | Reason::NoRule
        | Reason::BodyTooLarge
        | Reason::AccessControlUnavailable => return None,
    })
}
