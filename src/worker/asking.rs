//! Sends checks, and turns their answers into cache entries and jobs.

use std::rc::Rc;

use super::checks::{MAX_CHECKS, MAX_RECHECKS, Pending};
use super::host::{CheckId, Host};
use super::metrics::Event;
use super::stream::Stream;
use super::{Job, Worker};
use crate::Millis;
use crate::cache::{Dated, Key, Seen};
use crate::check::Question;
use crate::credentials::Credentials;
use crate::policy::Policy;
use crate::refusal::Reason;
use crate::request::Request;
use crate::verdict::{Answer, Failure, Judged};

/// How long past its timeout a check is taken for lost. Envoy should always answer before that.
const LOST_AFTER: Millis = 1000;

pub struct Asked {
    pub check: CheckId,
    /// It was already under way.
    pub shared: bool,
}

pub enum NotAsked {
    Overloaded,
    Failed,
}

impl Worker {
    /// Finds or starts the check for a stream's key.
    pub(super) fn ask(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        stream: &Stream,
        seen: Seen,
    ) -> Result<Asked, NotAsked> {
        let Stream { headers, body, plan, .. } = stream;
        let limit = MAX_CHECKS + if stream.is_open() { MAX_RECHECKS } else { 0 };
        match self.checks.find(plan) {
            _ if self.checks.is_crowded() => return Err(NotAsked::Overloaded),
            Some(check) => {
                self.metrics.count(Event::CheckShared);
                return Ok(Asked { check, shared: true });
            }
            None if self.checks.count() >= limit => return Err(NotAsked::Overloaded),
            None => {}
        }
        let config = Rc::clone(&self.config);
        let (Some(rule), Ok(request)) = (config.rules.get(plan.rule), &Request::read(headers))
        else {
            return Err(NotAsked::Failed);
        };
        let question = Question { config: &config, rule, request, tags: &plan.tags };
        self.metrics.count(Event::CheckSent);
        let cluster = &config.access_control.cluster;
        let sent = question.check(body);
        match host.send_check(cluster, &sent, plan.policy.timeout) {
            Ok(check) => {
                let credentials = Credentials::of(&question, &sent);
                let (policy, waiters) = (plan.policy, Vec::new());
                self.checks
                    .start(check, Pending { seen, policy, asked_at: now, credentials, waiters });
                Ok(Asked { check, shared: false })
            }
            Err(failure) => {
                self.note_failure(host, now, plan.key, &plan.policy, failure);
                Err(NotAsked::Failed)
            }
        }
    }

    pub fn on_answer(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        check: CheckId,
        answer: &Answer,
    ) {
        self.end_check(host, now, check, answer.judge(&self.config));
        self.run_jobs(host, now);
    }

    pub(super) fn give_up_on_lost_checks(&mut self, host: &mut impl Host, now: Millis) {
        for check in self.checks.overdue(now.saturating_sub(LOST_AFTER)) {
            self.end_check(host, now, check, Err(Failure::Timeout));
        }
    }

    fn end_check(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        check: CheckId,
        result: Result<Judged, Failure>,
    ) {
        let Some(pending) = self.checks.finish(check) else { return };
        let took = now.saturating_sub(pending.asked_at);
        self.metrics.time_check(host, took);
        let result = match result {
            Ok(judged) => Ok(self.remember(host, now, &pending, judged)),
            Err(failure) => {
                // A connection that is never made, or an answer cut short, waits as long.
                let failure =
                    if took >= pending.policy.timeout { Failure::Timeout } else { failure };
                self.note_failure(host, now, pending.seen.key, &pending.policy, failure);
                Err(failure)
            }
        };
        let result = Rc::new(result);
        self.jobs.extend(pending.waiters.iter().map(|id| (*id, Job::Deliver(Rc::clone(&result)))));
    }

    fn remember(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        pending: &Pending,
        mut judged: Judged,
    ) -> Dated {
        let Pending { seen, policy, asked_at, credentials, .. } = pending;
        self.note_health(host, now, None);
        // An expired token stays denied, and its tab redials for ever: that deny is worth keeping.
        let token_life = credentials.expires.filter(|_| judged.allows).map(|expires| {
            let asked = host.unix_time().saturating_sub(now.saturating_sub(*asked_at));
            expires.saturating_sub(asked)
        });
        let echo = credentials.echoed_in(&judged.packed.0).then_some(0);
        judged.max_age = [judged.max_age, token_life, echo].into_iter().flatten().min();
        if self.cache.insert(host, seen, &judged, policy, (*asked_at, now)) {
            self.metrics.count(Event::Eviction);
        }
        Dated { packed: judged.packed, asked_at: *asked_at }
    }

    fn note_health(&mut self, host: &mut impl Host, now: Millis, failure: Option<Failure>) {
        if self.health.record(failure, now) {
            self.metrics.show_health(host, failure);
        }
    }

    fn note_failure(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        key: Key,
        policy: &Policy,
        failure: Failure,
    ) {
        self.note_health(host, now, Some(failure));
        self.metrics.count(Event::CheckFailed(failure));
        if policy.stale_for > 0 {
            // About as often as in good times, and each key at its own moment, so that the
            // service does not come back to all of them at once.
            let pause = policy.allow_for.clamp(1000, 10_000);
            self.cache.postpone(host, key, now + self.random.u64(pause / 2..=pause));
        }
        let cluster = &self.config.access_control.cluster;
        self.warnings.warn(host, now, Reason::AccessControlUnavailable, || {
            let why = match failure {
                Failure::NoCluster => {
                    "Envoy has no cluster of that name; see accessControl.cluster"
                }
                Failure::Unreachable => "it has no healthy endpoint, or the connection failed",
                Failure::Timeout => "it did not answer within the policy's timeout",
                Failure::BadStatus => "its status was neither 200 nor a denial",
            };
            format!("a check on cluster \"{cluster}\" failed ({}): {why}", failure.code())
        });
    }
}
