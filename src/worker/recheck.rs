//! Authorizes open streams again, and closes those that no longer pass.

use super::checks::MAX_RECHECKS;
use super::host::Host;
use super::metrics::Event;
use super::stream::{State, Stream};
use super::{Job, Worker};
use crate::Millis;
use crate::cache::{Dated, Lookup};
use crate::verdict::{Packed, Verdict};
use crate::way::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Closure {
    Denied,
    IdentityChanged,
    TargetChanged,
    Unavailable,
}

impl Closure {
    pub const ALL: [Self; 4] =
        [Self::Denied, Self::IdentityChanged, Self::TargetChanged, Self::Unavailable];

    pub fn code(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::IdentityChanged => "identity-changed",
            Self::TargetChanged => "target-changed",
            Self::Unavailable => "unavailable",
        }
    }

    /// Compares what the service said, not where the stream went, so a split never closes one.
    fn between(opened_under: &Packed, latest: &Packed) -> Option<Self> {
        match (opened_under.unpack(), latest.unpack()) {
            (Some(Verdict::Allow(old)), Some(Verdict::Allow(new))) => {
                let identity = (old.identity != new.identity).then_some(Self::IdentityChanged);
                identity.or((old.recorded != new.recorded).then_some(Self::TargetChanged))
            }
            _ => Some(Self::Denied),
        }
    }
}

/// Each key has its own moment in the period. That spreads rechecks out, and brings those that
/// can share a check together. The period is a tenth short, to leave time for the check itself.
pub fn next_after(plan: &Plan, now: Millis) -> Millis {
    let every = plan.policy.recheck_every;
    let period = every - every / 10;
    let Some(phase) = plan.key.halves().1.checked_rem(period) else { return Millis::MAX };
    // Not at once: an ordinary request should be over before its first recheck.
    let earliest = now + every / 20;
    earliest + period - (earliest + phase) % period
}

impl Worker {
    pub(super) fn queue_rechecks(&mut self, now: Millis) {
        let (mut room, mut due) = (MAX_RECHECKS, Vec::new());
        for (id, state) in self.streams.states() {
            let State::Open(open) = state else { continue };
            match open.recheck_at {
                None => room = room.saturating_sub(1),
                Some(at) if at <= now => due.push((id, &mut open.recheck_at)),
                Some(_) => {}
            }
        }
        if due.len() > room {
            due.select_nth_unstable_by_key(room, |(_, at)| **at);
        }
        for (id, at) in due.into_iter().take(room) {
            *at = None;
            self.jobs.push_back((id, Job::Recheck));
        }
    }

    pub(super) fn recheck(&mut self, host: &mut impl Host, now: Millis, stream: Box<Stream>) {
        self.metrics.count(Event::Recheck);
        let Plan { key, policy, .. } = &stream.plan;
        let seen = self.cache.read(host, *key);
        if let Lookup::Fresh(verdict) = self.cache.look_up(host, &seen, policy, now) {
            return self.conclude_recheck(host, now, stream, Some(&verdict));
        }
        match self.ask(host, now, &stream, seen) {
            Ok(asked) => {
                self.checks.join(asked.check, stream.id);
                self.streams.keep(stream);
            }
            Err(_) => self.conclude_recheck(host, now, stream, None),
        }
    }

    /// `latest` is `None` if the recheck failed.
    pub(super) fn conclude_recheck(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
        latest: Option<&Dated>,
    ) {
        let label = stream.label();
        let State::Open(open) = &mut stream.state else { return };
        let next = open.recheck_at.insert(next_after(&stream.plan, now));
        let closure = match latest {
            Some(latest) => {
                open.failing_since = None;
                Closure::between(&open.verdict.packed, &latest.packed)
            }
            None => {
                let end = *open.failing_since.get_or_insert(now) + stream.plan.policy.recheck_grace;
                // One last try as the grace runs out.
                *next = end.min(*next);
                (now >= end).then_some(Closure::Unavailable)
            }
        };
        let Some(closure) = closure else {
            return self.streams.keep(stream);
        };
        self.metrics.count(Event::Closed(closure));
        self.note(host, label, &["closed-", closure.code()].concat(), &open.target);
        host.close(stream.id);
    }
}
