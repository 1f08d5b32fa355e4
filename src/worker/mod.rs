//! One Envoy worker's share of the job: the streams it holds and the checks they wait for.
//! Events come in with the time; everything else goes through `Host`.
//!
//! `admit` takes a request to its verdict, `body` collects what a check needs, `asking` deals with
//! the service, `outcome` acts on a verdict, and `recheck` watches streams that stay open.

mod admit;
mod asking;
mod body;
mod checks;
mod health;
pub mod host;
mod metrics;
mod outcome;
mod recheck;
mod stream;
mod warnings;

use std::collections::VecDeque;
use std::rc::Rc;

use crate::Millis;
use crate::cache::{Cache, Dated, KeyMaker};
use crate::config::Config;
use crate::verdict::Failure;
use checks::Checks;
use health::Health;
use host::{Host, StreamId};
use metrics::{Event, Metrics};
use stream::{State, Streams};
use warnings::Warnings;
#[cfg(test)]
pub use {
    checks::MAX_CHECKS,
    stream::{MAX_COLLECTING, MAX_HELD_BYTES, MAX_WAITERS},
};

const TICK: Millis = 100;
/// Envoy carries out each reply or reset inside the one before it, so thousands from one
/// callback could overflow the stack. The rest wait for the next tick, which then comes at once.
pub const JOBS_PER_CALLBACK: usize = 64;

pub struct Worker {
    config: Rc<Config>,
    keys: KeyMaker,
    cache: Cache,
    streams: Streams,
    checks: Checks,
    /// At most one for each stream.
    jobs: VecDeque<(StreamId, Job)>,
    health: Health,
    metrics: Metrics,
    warnings: Warnings,
    random: fastrand::Rng,
    timers: Timers,
}

/// Whether a request may go on to the next filter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flow {
    Continue,
    /// Keep it, and slow the client down if it sends more.
    Hold,
    /// Keep it, and collect its body.
    Collect,
}

enum Job {
    Deliver(Rc<Result<Dated, Failure>>),
    Recheck,
    GiveUpOnBody,
}

struct Timers {
    period: Millis,
    next_sweep: Millis,
    hurried: bool,
}

impl Worker {
    pub fn new(host: &mut impl Host, config: Config, keys: KeyMaker, seed: u64) -> Self {
        // Short enough that the most frequent recheck is not late.
        let often = config.policies.shortest_recheck().unwrap_or(Millis::MAX);
        let period = (often / 40).clamp(10, TICK);
        host.tick_every(period);
        Self {
            keys,
            cache: Cache::new(config.cache_entries),
            streams: Streams::default(),
            checks: Checks::default(),
            jobs: VecDeque::new(),
            health: Health::default(),
            metrics: Metrics::new(host, &config),
            warnings: Warnings::default(),
            random: fastrand::Rng::with_seed(seed),
            timers: Timers { period, next_sweep: 0, hurried: false },
            config: Rc::new(config),
        }
    }

    pub fn on_tick(&mut self, host: &mut impl Host, now: Millis) {
        if !self.timers.hurried || now >= self.timers.next_sweep {
            self.timers.next_sweep = now + self.timers.period;
            self.give_up_on_lost_checks(host, now);
            self.queue_late_bodies(now);
            self.queue_rechecks(now);
            self.metrics.publish(host, &self.config, self.streams.open_count());
        }
        self.run_jobs(host, now);
    }

    /// The response's headers have come, from the unit or from Envoy itself.
    pub fn on_response(&mut self, host: &mut impl Host, id: StreamId) {
        let Some(stream) = self.streams.get(id) else { return };
        let State::Open(open) = &stream.state else {
            // Envoy has answered in our place, and a second answer could crash it.
            return self.on_end(id);
        };
        if host.unit_was_unreachable(id)
            && self.cache.forget(host, stream.plan.key, open.verdict.asked_at)
        {
            self.metrics.count(Event::Invalidation);
        }
        if let Some(rule) = self.config.rules.get(stream.plan.rule) {
            let mut edits = Vec::new();
            rule.modify.response_headers.append_to(&mut edits, &stream.plan.tags);
            host.edit_response(id, &edits);
        }
    }

    pub fn on_end(&mut self, id: StreamId) {
        self.streams.take(id);
    }

    /// The configuration is no longer in use, but its metrics are shared with the next one.
    pub fn on_retire(&mut self, host: &mut impl Host) {
        self.metrics.publish(host, &self.config, 0);
        // The next may name another cluster, and would leave this one's alarm on.
        if self.health.is_failing() {
            self.metrics.show_health(host, None);
        }
    }

    fn run_jobs(&mut self, host: &mut impl Host, now: Millis) {
        for _ in 0..JOBS_PER_CALLBACK {
            let Some((id, job)) = self.jobs.pop_front() else { break };
            let Some(stream) = self.streams.take(id) else { continue };
            match job {
                Job::Deliver(result) => self.deliver(host, now, stream, &result),
                Job::Recheck => self.recheck(host, now, stream),
                Job::GiveUpOnBody => self.give_up_on_body(host, now, &stream),
            }
        }
        let hurried = !self.jobs.is_empty();
        if hurried != self.timers.hurried {
            self.timers.hurried = hurried;
            host.tick_every(if hurried { 1 } else { self.timers.period });
        }
    }
}
