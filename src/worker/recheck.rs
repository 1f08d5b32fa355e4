//! Authorizes open streams again, and decides which no longer pass.

use super::admission::Pool;
use super::context::Context;
use super::metrics::{CloseCause, Event};
use super::proxy::Proxy;
use super::step::Step;
use super::stream::{Attempt, Open, Recheck, State, Stream};
use super::verdicts::Verdicts;
use crate::Millis;
use crate::cache::CachedVerdict;
use crate::model::rule::Rule;
use crate::model::tags::TagSource;
use crate::pipeline::Plan;
use crate::pipeline::verdict::{Allow, EncodedVerdict, Verdict};

/// The age at which a verdict is rechecked: from 80% to 95% of `recheckEvery`, which leaves time for
/// the check. Each key has its own, so streams that opened together drift apart, and those that can
/// share a check stay together.
fn period(plan: &Plan) -> Millis {
    let every = plan.policy.recheck_every;
    every - every / 20 - plan.keys.allow.halves().1 % (every * 3 / 20 + 1)
}

/// Sets the stream's next recheck by the verdict that has just opened or confirmed it.
pub fn schedule(stream: &mut Stream, checked_at: Millis, now: Millis) {
    let (State::Open(open), policy) = (&mut stream.state, stream.plan.policy) else { return };
    if policy.recheck_every == 0 {
        return;
    }
    let due = checked_at + period(&stream.plan);
    // An ordinary request should be over before its first recheck, as far as `allowFor` covers that.
    let latest = due + policy.allow_for.saturating_sub(policy.recheck_every);
    let due = due.max(latest.min(now + policy.recheck_every / 20)).max(now);
    (open.checked_at, open.due_at, open.recheck) = (checked_at, due, Recheck::At(due));
    // Whatever holds its rechecks up, a queue of others included, it lasts no longer than this.
    stream.deadline = Some(due + policy.recheck_grace + 2 * policy.timeout);
}

/// The streams whose recheck is due and has room, the longest overdue first.
pub fn admit<'s>(
    proxy: &mut dyn Proxy,
    now: Millis,
    streams: impl Iterator<Item = &'s mut Box<Stream>>,
    pool: &Pool,
) -> Vec<&'s Stream> {
    let due = |stream: &'s mut Box<Stream>| match stream.state {
        State::Open(Open { recheck: Recheck::At(at), .. }) if at <= now => Some((at, stream)),
        _ => None,
    };
    let mut due: Vec<_> = streams.filter_map(due).collect();
    due.sort_unstable_by_key(|(at, _)| *at);
    let admit = |(_, stream): (_, &'s mut Box<Stream>)| {
        let place = stream.take(proxy, pool, 1).ok()?.into();
        let State::Open(open) = &mut stream.state else { return None };
        open.recheck = Recheck::UnderWay { wait: None, place };
        Some(&**stream)
    };
    due.into_iter().filter_map(admit).collect()
}

pub fn start(cx: &mut Context, verdicts: &mut Verdicts, stream: &mut Stream) -> Step {
    cx.metrics.count(Event::Recheck);
    ask(cx, verdicts, stream, Attempt::first(&stream.plan, cx.now))
}

pub fn ask(
    cx: &mut Context,
    verdicts: &mut Verdicts,
    stream: &mut Stream,
    attempt: Attempt,
) -> Step {
    let State::Open(Open { checked_at, .. }) = stream.state else { return Step::Wait };
    let snapshot = verdicts.cache.read(cx.proxy, stream.plan.keys);
    // Any newer verdict serves, unless it is due for a recheck itself.
    if let Some(entry) = snapshot.latest().filter(|entry| !entry.is_void(cx.now))
        && entry.verdict.checked_at > checked_at.max(cx.now.saturating_sub(period(&stream.plan)))
    {
        return conclude(cx, stream, Some(&entry.verdict));
    }
    match (verdicts.ask(cx, stream, snapshot, attempt, None), &mut stream.state) {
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
    let Some(latest) = latest else {
        let end = open.due_at + stream.plan.policy.recheck_grace;
        // One last try as the grace runs out.
        open.recheck = Recheck::At(end.min(cx.now + period(&stream.plan)));
        return if cx.now < end { Step::Wait } else { Step::Close(CloseCause::Unavailable) };
    };
    let change = what_changed(&stream.plan.rule, &open.verdict.encoded, &latest.encoded);
    schedule(stream, latest.checked_at, cx.now);
    change.map_or(Step::Wait, Step::Close)
}

/// Compares what the service said, not where the stream went, so a split never closes one.
fn what_changed(rule: &Rule, old: &EncodedVerdict, new: &EncodedVerdict) -> Option<CloseCause> {
    let (Some(Verdict::Allow(old)), Some(Verdict::Allow(new))) = (old.decode(), new.decode())
    else {
        return Some(CloseCause::Denied);
    };
    let differs = |old: &Allow, (_, source): &(_, TagSource)| matches!(source, TagSource::Answer(index) if old.tags.get(*index) != new.tags.get(*index));
    let changes = [
        (old.identity != new.identity, CloseCause::IdentityChanged),
        (old.recorded != new.recorded, CloseCause::TargetChanged),
        (rule.sources.iter().any(|source| differs(&old, source)), CloseCause::TagsChanged),
    ];
    changes.into_iter().find_map(|(changed, cause)| changed.then_some(cause))
}
