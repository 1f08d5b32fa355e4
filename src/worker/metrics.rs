//! Metrics. The ABI has no labels, so they are spelled `.label.value` for Envoy to cut out.
//! Counts are handed over on each tick: a call into Envoy costs about as much as hashing a key.

use hashbrown::HashMap;

use super::host::{Host, MetricId, MetricKind};
use super::recheck::Closure;
use crate::Millis;
use crate::config::Config;
use crate::refusal::Reason;
use crate::verdict::Failure;

/// Stands for the rule where none matched. No rule's name can start so.
pub const NO_RULE: &str = "_none";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    Allowed,
    Denied,
    Refused(Reason),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    /// With its rule, if one matched.
    Request(Option<usize>, Outcome),
    Hit,
    Miss,
    StaleUse,
    Eviction,
    Invalidation,
    CheckSent,
    CheckShared,
    CheckFailed(Failure),
    Recheck,
    Closed(Closure),
}

pub struct Metrics {
    /// Since the last tick.
    counts: HashMap<Event, i64>,
    /// Those of requests are made on first use, as most pairs of rule and outcome never occur.
    counters: HashMap<Event, MetricId>,
    duration: MetricId,
    failing: [MetricId; Failure::ALL.len()],
    open: MetricId,
    shown_open: usize,
}

impl Outcome {
    pub fn code(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Refused(reason) => reason.code(),
        }
    }
}

impl Event {
    fn define(self, host: &mut impl Host, config: &Config) -> MetricId {
        let name: &[&str] = match self {
            Self::Request(rule, outcome) => &[
                "requests.rule.",
                config.rule_name(rule).unwrap_or(NO_RULE),
                ".outcome.",
                outcome.code(),
            ],
            Self::Hit => &["cache.hits"],
            Self::Miss => &["cache.misses"],
            Self::StaleUse => &["cache.stale"],
            Self::Eviction => &["cache.evictions"],
            Self::Invalidation => &["cache.invalidations"],
            Self::CheckSent => &["checks.sent"],
            Self::CheckShared => &["checks.shared"],
            Self::CheckFailed(failure) => &["checks.failed.cause.", failure.code()],
            Self::Recheck => &["streams.rechecks"],
            Self::Closed(closure) => &["streams.closed.cause.", closure.code()],
        };
        define(host, MetricKind::Counter, name)
    }
}

fn define(host: &mut impl Host, kind: MetricKind, name: &[&str]) -> MetricId {
    host.define_metric(kind, &["cu_router.", &name.concat()].concat())
}

impl Metrics {
    pub fn new(host: &mut impl Host, config: &Config) -> Self {
        use Event::*;
        // Made now, so that Prometheus sees each at zero before its first event.
        let plain = [Hit, Miss, StaleUse, Eviction, Invalidation, CheckSent, CheckShared, Recheck];
        let events =
            plain.into_iter().chain(Failure::ALL.map(CheckFailed)).chain(Closure::ALL.map(Closed));
        let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let cluster: String = config.access_control.cluster.chars().map(legal).collect();
        Self {
            counts: HashMap::new(),
            counters: events.map(|event| (event, event.define(host, config))).collect(),
            duration: define(host, MetricKind::Histogram, &["checks.duration_ms"]),
            failing: Failure::ALL.map(|cause| {
                let name = ["access_control.failing.cluster.", &cluster, ".cause.", cause.code()];
                define(host, MetricKind::Gauge, &name)
            }),
            open: define(host, MetricKind::Gauge, &["streams.open"]),
            shown_open: 0,
        }
    }

    pub fn count(&mut self, event: Event) {
        *self.counts.entry(event).or_default() += 1;
    }

    pub fn time_check(&self, host: &mut impl Host, took: Millis) {
        host.record_metric(self.duration, took);
    }

    /// Each worker adds its own share, to the gauge of open streams too.
    pub fn publish(&mut self, host: &mut impl Host, config: &Config, open_streams: usize) {
        for (event, count) in self.counts.drain() {
            let id = *self.counters.entry(event).or_insert_with(|| event.define(host, config));
            host.add_to_metric(id, count);
        }
        if open_streams != self.shown_open {
            host.add_to_metric(self.open, open_streams as i64 - self.shown_open as i64);
            self.shown_open = open_streams;
        }
    }

    /// Set, not added up: the last check on any worker speaks for all.
    pub fn show_health(&self, host: &mut impl Host, failure: Option<Failure>) {
        for (cause, id) in Failure::ALL.into_iter().zip(self.failing) {
            host.record_metric(id, (failure == Some(cause)).into());
        }
    }
}
