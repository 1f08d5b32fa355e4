//! Authorizes open streams again, and decides which no longer pass.

use super::admission::Pool;
use super::context::Context;
use super::metrics::{CloseCause, Event};
use super::proxy::StreamId;
use super::step::Step;
use super::stream::{Open, Recheck, State, Stream};
use super::verdicts::{Sharing, Verdicts};
use crate::Millis;
use crate::cache::{CachedVerdict, Lookup};
use crate::pipeline::Plan;
use crate::pipeline::verdict::{EncodedVerdict, Verdict};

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

/// The streams whose recheck is due and has room, the longest overdue first.
pub fn admit<'s>(
    now: Millis,
    streams: impl Iterator<Item = &'s mut Box<Stream>>,
    pool: &Pool,
) -> Vec<StreamId> {
    let due = |stream: &'s mut Box<Stream>| {
        let State::Open(open) = &mut stream.state else { return None };
        let Recheck::At(at) = open.recheck else { return None };
        (at <= now).then_some((at, stream.id, &mut open.recheck))
    };
    let mut due: Vec<_> = streams.filter_map(due).collect();
    due.sort_unstable_by_key(|(at, ..)| *at);
    let admit = |(_, id, recheck): (_, _, &mut Recheck)| {
        *recheck = Recheck::UnderWay { wait: None, _place: pool.take(1).ok()? };
        Some(id)
    };
    due.into_iter().map_while(admit).collect()
}

pub fn start(
    cx: &mut Context,
    verdicts: &mut Verdicts,
    stream: &mut Stream,
    sharing: Sharing,
) -> Step {
    cx.metrics.count(Event::Recheck);
    let (lookup, snapshot) = verdicts.look_up(cx, &stream.plan);
    if let Lookup::Fresh(verdict) = lookup {
        return conclude(cx, stream, Some(&verdict));
    }
    match (verdicts.ask(cx, stream, snapshot, sharing, None), &mut stream.state) {
        (Ok(Some(asked)), State::Open(Open { recheck: Recheck::UnderWay { wait, .. }, .. })) => {
            *wait = Some(asked);
            Step::Wait
        }
        _ => conclude(cx, stream, None),
    }
}

/// `latest` is `None` if the recheck failed.
pub fn conclude(cx: &mut Context, stream: &mut Stream, latest: Option<&CachedVerdict>) -> Step {
    let State::Open(open) = &mut stream.state else { return Step::Wait };
    let mut next = next_after(&stream.plan, cx.now);
    let cause = match latest {
        Some(latest) => {
            open.failing_since = None;
            what_changed(&open.verdict.encoded, &latest.encoded)
        }
        None => {
            let end = *open.failing_since.get_or_insert(cx.now) + stream.plan.policy.recheck_grace;
            // One last try as the grace runs out.
            next = next.min(end);
            (cx.now >= end).then_some(CloseCause::Unavailable)
        }
    };
    open.recheck = Recheck::At(next);
    cause.map_or(Step::Wait, Step::Close)
}

/// Compares what the service said, not where the stream went, so a split never closes one.
fn what_changed(opened_under: &EncodedVerdict, latest: &EncodedVerdict) -> Option<CloseCause> {
    match (opened_under.decode(), latest.decode()) {
        (Some(Verdict::Allow(old)), Some(Verdict::Allow(new))) => {
            let identity = (old.identity != new.identity).then_some(CloseCause::IdentityChanged);
            identity.or((old.recorded != new.recorded).then_some(CloseCause::TargetChanged))
        }
        _ => Some(CloseCause::Denied),
    }
}
