//! Where verdicts come from: the cache, and checks whose answers go into it.

use std::rc::Rc;

use super::admission::Pool;
use super::checks::{Checks, InFlight};
use super::context::Context;
use super::health::Health;
use super::metrics::Event;
use super::proxy::{CheckId, StreamId};
use super::retention::{self, WallClock};
use super::stream::{Attempt, Sharing, Stream, Wait};
use crate::Millis;
use crate::cache::{Cache, CachedVerdict, Lookup, SlotSnapshot};
use crate::http::refusal::Result;
use crate::model::policy::Policy;
use crate::pipeline::answer::Answer;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::{Failure, VerdictKind};
use crate::pipeline::{self, Plan};

pub struct Verdicts {
    pub cache: Cache,
    pub checks: Checks,
    pub health: Health,
    pub wall_clock: WallClock,
}

/// How a check ended.
pub struct CheckResult {
    pub outcome: Result<CachedVerdict, Failure>,
    /// The key of the check as it was sent, which may be another waiter's.
    whole: Key,
    shareable: bool,
    in_outage: bool,
    /// What an allow set, for the stream that started the check alone.
    pub cookies: Vec<Vec<u8>>,
    pub retry_after: Option<Vec<u8>>,
}

impl CheckResult {
    /// How a waiter asks again, if this result is not one for it.
    pub fn next_attempt(&self, plan: &Plan, wait: Wait, now: Millis) -> Option<Attempt> {
        let (attempt, is_anothers) = (wait.attempt, self.whole != plan.keys.whole);
        let anew = |sharing| Some(Attempt { sharing, ..Attempt::first(plan, now) });
        match &self.outcome {
            Ok(_) if !wait.shared => None,
            Ok(_) if !self.shareable => anew(Sharing::Alone),
            // A denial answers only the check that it was given for.
            Ok(verdict) if verdict.kind == VerdictKind::Denial && is_anothers => {
                anew(Sharing::SameCheck)
            }
            Ok(_) => None,
            // Another request may have a path that makes the service fail. In an outage, though,
            // everyone's check fails, and no one should wait for that twice.
            Err(_) if is_anothers && !self.in_outage => anew(Sharing::SameCheck),
            Err(_) if now >= attempt.times_out_at => None,
            Err(_) if is_anothers => Some(Attempt { sharing: Sharing::SameCheck, ..attempt }),
            // The service may have closed a kept-alive connection just as the check arrived.
            Err(Failure::Unreachable) if !attempt.is_retry => {
                Some(Attempt { is_retry: true, ..attempt })
            }
            Err(_) => None,
        }
    }
}

impl Verdicts {
    pub fn look_up(&self, cx: &mut Context, plan: &Plan) -> (Lookup, SlotSnapshot) {
        let snapshot = self.cache.read(cx.proxy, plan.keys);
        (self.cache.look_up(cx.proxy, &snapshot, &plan.policy, cx.now), snapshot)
    }

    /// Finds or starts a check for the stream. A new one takes a permit from `pool`.
    /// `None` if the check failed at once.
    pub fn ask(
        &mut self,
        cx: &mut Context,
        stream: &Stream,
        snapshot: SlotSnapshot,
        attempt: Attempt,
        pool: Option<&Pool>,
    ) -> Result<Option<Wait>> {
        let Stream { request, body, plan: plan @ Plan { keys, policy, .. }, .. } = stream;
        let Attempt { sharing, times_out_at, is_retry } = attempt;
        let shared_by = match sharing {
            Sharing::SameKey => Some((keys.allow, policy.timeout)),
            Sharing::SameCheck => Some((keys.whole, policy.timeout)),
            Sharing::Alone => None,
        };
        if let Some((check, in_flight)) = self.checks.find(shared_by) {
            in_flight.is_retry |= is_retry;
            cx.metrics.count(Event::CheckShared);
            return Ok(Some(Wait { check, shared: true, attempt }));
        }
        let _place = pool.map(|pool| stream.take(cx.proxy, pool, 1)).transpose()?;
        cx.metrics.count(if is_retry { Event::CheckRetried } else { Event::CheckSent });
        let (check, credentials) = pipeline::check(cx.config, request, plan, body);
        let timeout = times_out_at.saturating_sub(cx.now).max(1);
        let sent = cx.proxy.send_check(&cx.config.access_control.cluster, &check, timeout);
        let sent = sent.inspect_err(|failure| self.record_failure(cx, &snapshot, policy, *failure));
        Ok(sent.ok().map(|check| {
            let (policy, sent_at, waiters) = (*policy, cx.now, Vec::new());
            let in_flight = InFlight {
                shared_by,
                snapshot,
                rule: Rc::clone(&plan.rule),
                recheck: stream.recheck_place(),
                policy,
                sent_at,
                times_out_at,
                is_retry,
                credentials,
                waiters,
                _place,
            };
            self.checks.start(check, in_flight);
            Wait { check, shared: false, attempt }
        }))
    }

    /// Returns the check's result, and the streams that wait for it.
    pub fn finish(
        &mut self,
        cx: &mut Context,
        id: CheckId,
        answer: Option<&Answer>,
    ) -> Option<(CheckResult, Vec<StreamId>)> {
        let mut check = self.checks.finish(id)?;
        let (keys, waiters) = (check.snapshot.keys, std::mem::take(&mut check.waiters));
        let (outcome, shareable, cookies) = match answer
            .map(|answer| pipeline::verdict(cx.config, &check.rule, answer))
        {
            Some(Ok(verdict)) => {
                cx.metrics.time_check(cx.proxy, cx.now.saturating_sub(check.sent_at));
                self.health.record_answer(cx);
                let (shareable, cookies) =
                    (verdict.is_shareable(keys.has_credential), verdict.cookies.clone());
                (
                    Ok(retention::store(cx, &self.cache, &mut self.wall_clock, check, verdict)),
                    shareable,
                    cookies,
                )
            }
            failed => {
                // A connection that is never made, or an answer cut short, waits as long.
                let failure = failed.and_then(Result::err).filter(|_| cx.now < check.times_out_at);
                let failure = failure.unwrap_or(Failure::Timeout);
                if failure != Failure::Unreachable || check.is_retry {
                    cx.metrics.time_check(cx.proxy, cx.now.saturating_sub(check.sent_at));
                    self.record_failure(cx, &check.snapshot, &check.policy, failure);
                }
                (Err(failure), true, Vec::new())
            }
        };
        let retry_after =
            answer.filter(|_| outcome.is_err()).and_then(Answer::retry_after).map(Vec::from);
        let in_outage = self.health.is_down();
        Some((
            CheckResult { outcome, whole: keys.whole, shareable, in_outage, cookies, retry_after },
            waiters,
        ))
    }

    fn record_failure(
        &mut self,
        cx: &mut Context,
        slot: &SlotSnapshot,
        policy: &Policy,
        failure: Failure,
    ) {
        // Anyone may know a request that the service answers with a 500.
        let is_users =
            slot.latest().is_some_and(|it| matches!(it.verdict.kind, VerdictKind::Allow(_)));
        self.health.record_failure(cx, failure, failure != Failure::BadStatus || is_users);
        cx.metrics.count(Event::CheckFailed(failure));
        if policy.stale_for > 0 && self.health.is_down() {
            // About as often as in good times, and each key at its own moment, so that the
            // service does not come back to all of them at once.
            let pause = policy.allow_for.clamp(1000, 10_000);
            self.cache.postpone(cx.proxy, slot.keys, cx.now + cx.random.u64(pause / 2..=pause));
        }
        let why = match failure {
            Failure::NoCluster => "Envoy has no cluster of that name; see accessControl.cluster",
            Failure::Unreachable => "it has no healthy endpoint, or the connection failed",
            Failure::Timeout => "it did not answer within the policy's timeout",
            Failure::BadStatus => {
                "its status was neither a denial nor one of accessControl.allowStatuses"
            }
        };
        let (cluster, code) = (&cx.config.access_control.cluster, failure.code());
        cx.warn("check", || format!("a check on cluster \"{cluster}\" failed ({code}): {why}"));
    }
}
