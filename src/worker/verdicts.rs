//! Where verdicts come from: the cache, and checks whose answers go into it.

use super::admission::Pool;
use super::checks::{Checks, InFlight};
use super::context::Context;
use super::health::Health;
use super::metrics::Event;
use super::proxy::{CheckId, StreamId};
use super::stream::{Stream, Wait};
use crate::cache::entry::Entry;
use crate::cache::{Cache, CachedVerdict, Lookup, SlotSnapshot};
use crate::http::refusal::Result;
use crate::model::policy::Policy;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::{Answer, Failure};
use crate::pipeline::{self, Plan};

pub struct Verdicts {
    pub cache: Cache,
    pub checks: Checks,
    pub health: Health,
}

/// `None` if the check failed.
pub type CheckResult = Option<CachedVerdict>;

/// Whether other requests may have a part in a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    ByKey,
    Alone,
}

impl Verdicts {
    pub fn look_up(&self, cx: &mut Context, plan: &Plan) -> (Lookup, SlotSnapshot) {
        let snapshot = self.cache.read(cx.proxy, plan.key);
        (self.cache.look_up(cx.proxy, &snapshot, &plan.policy, cx.now), snapshot)
    }

    /// Finds or starts a check for the stream. A new one takes a permit from `pool`.
    /// `None` if the check failed at once.
    pub fn ask(
        &mut self,
        cx: &mut Context,
        stream: &Stream,
        snapshot: SlotSnapshot,
        sharing: Sharing,
        pool: Option<&Pool>,
    ) -> Result<Option<Wait>> {
        let Stream { request, body, plan: plan @ Plan { key, policy, .. }, .. } = stream;
        let shared_by = (sharing == Sharing::ByKey).then_some((*key, policy.timeout));
        if let Some(check) = self.checks.find(shared_by) {
            cx.metrics.count(Event::CheckShared);
            return Ok(Some(Wait { check, shared: true }));
        }
        let _place = pool.map(|pool| pool.take(1)).transpose()?;
        cx.metrics.count(Event::CheckSent);
        let (check, credentials) = pipeline::check(cx.config, request, plan, body);
        let sent = cx.proxy.send_check(&cx.config.access_control.cluster, &check, policy.timeout);
        let sent = sent.inspect_err(|failure| self.record_failure(cx, *key, policy, *failure));
        Ok(sent.ok().map(|check| {
            let (policy, sent_at, waiters) = (*policy, cx.now, Vec::new());
            self.checks.start(
                check,
                InFlight { shared_by, snapshot, policy, sent_at, credentials, waiters, _place },
            );
            Wait { check, shared: false }
        }))
    }

    /// Returns the check's result, and the streams that wait for it.
    pub fn finish(
        &mut self,
        cx: &mut Context,
        id: CheckId,
        answer: Option<&Answer>,
    ) -> Option<(CheckResult, Vec<StreamId>)> {
        let InFlight { snapshot, policy, sent_at, credentials, waiters, .. } =
            self.checks.finish(id)?;
        let took = cx.now.saturating_sub(sent_at);
        cx.metrics.time_check(cx.proxy, took);
        let mut verdict = match answer.map(|answer| pipeline::verdict(cx.config, answer)) {
            Some(Ok(verdict)) => verdict,
            failed => {
                // A connection that is never made, or an answer cut short, waits as long.
                let failure = failed.and_then(Result::err).filter(|_| took < policy.timeout);
                self.record_failure(cx, snapshot.key, &policy, failure.unwrap_or(Failure::Timeout));
                return Some((None, waiters));
            }
        };
        self.health.record(cx, None);
        // An expired token stays denied, and its tab redials for ever: that deny is worth keeping.
        let expires = credentials.expires.filter(|_| verdict.allows);
        let token_life =
            expires.map(|at| (at.saturating_add(took)).saturating_sub(cx.proxy.unix_time()));
        let echo = credentials.echoed_in(&verdict.encoded.0).then_some(0);
        verdict.max_age = [verdict.max_age, token_life, echo].into_iter().flatten().min();
        let entry = Entry::new(snapshot.key, &verdict, &policy, sent_at);
        if self.cache.insert(cx.proxy, snapshot, entry, cx.now) {
            cx.metrics.count(Event::Eviction);
        }
        Some((Some(CachedVerdict { encoded: verdict.encoded, checked_at: sent_at }), waiters))
    }

    fn record_failure(&mut self, cx: &mut Context, key: Key, policy: &Policy, failure: Failure) {
        self.health.record(cx, Some(failure));
        cx.metrics.count(Event::CheckFailed(failure));
        if policy.stale_for > 0 {
            // About as often as in good times, and each key at its own moment, so that the
            // service does not come back to all of them at once.
            let pause = policy.allow_for.clamp(1000, 10_000);
            self.cache.postpone(cx.proxy, key, cx.now + cx.random.u64(pause / 2..=pause));
        }
        let why = match failure {
            Failure::NoCluster => "Envoy has no cluster of that name; see accessControl.cluster",
            Failure::Unreachable => "it has no healthy endpoint, or the connection failed",
            Failure::Timeout => "it did not answer within the policy's timeout",
            Failure::BadStatus => "its status was neither 200 nor a denial",
        };
        let (cluster, code) = (&cx.config.access_control.cluster, failure.code());
        cx.warn("check", || format!("a check on cluster \"{cluster}\" failed ({code}): {why}"));
    }
}
