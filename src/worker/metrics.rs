//! Metrics. The ABI has no labels, so they are spelled `.label.value` for Envoy to cut out.
//! Counts are handed over on each tick: a call into Envoy costs about as much as hashing a key.

use hashbrown::HashMap;

use super::proxy::{MetricId, MetricKind, Proxy};
use crate::Millis;
use crate::http::refusal::Reason;
use crate::model::Config;
use crate::pipeline::verdict::{Failure, NotKept};

/// Stands for the rule where none matched. No rule's name can start so.
pub const NO_RULE: &str = "_none";

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Outcome {
    Allowed,
    /// In shadow mode, an allow is one of these two.
    Agrees,
    OtherTarget,
    Denied,
    Refused(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CloseCause {
    Denied,
    IdentityChanged,
    TargetChanged,
    TagsChanged,
    Blocked,
    Unavailable,
}

impl CloseCause {
    pub const ALL: [Self; 6] = [
        Self::Denied,
        Self::IdentityChanged,
        Self::TargetChanged,
        Self::TagsChanged,
        Self::Blocked,
        Self::Unavailable,
    ];

    pub fn code(self) -> &'static str {
        match self {
            Self::Denied => "denied",
            Self::IdentityChanged => "identity-changed",
            Self::TargetChanged => "target-changed",
            Self::TagsChanged => "tags-changed",
            Self::Blocked => "blocked",
            Self::Unavailable => "unavailable",
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Event {
    /// With its rule, if one matched.
    Request(Option<usize>, Outcome),
    /// What the filter would have done, in shadow mode.
    Shadow(Option<usize>, Outcome),
    Hit,
    Miss,
    NotKept(NotKept),
    StaleUse,
    Eviction,
    Invalidation,
    CheckSent,
    CheckShared,
    CheckRetried,
    CheckFailed(Failure),
    UnitUnreachable,
    Recheck,
    Closed(CloseCause),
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
            Self::Agrees => "agrees",
            Self::OtherTarget => "other-target",
            Self::Denied => "denied",
            Self::Refused(reason) => reason.code(),
        }
    }
}

impl Event {
    fn define(self, proxy: &mut dyn Proxy, config: &Config) -> MetricId {
        let name = |rule| config.rule_name(rule).unwrap_or(NO_RULE);
        let name: &[&str] = match self {
            Self::Request(rule, outcome) => {
                &["requests.rule.", name(rule), ".outcome.", outcome.code()]
            }
            Self::Shadow(rule, outcome) => {
                &["shadow.rule.", name(rule), ".outcome.", outcome.code()]
            }
            Self::NotKept(cause) => &["cache.not_kept.cause.", cause.code()],
            Self::UnitUnreachable => &["units.unreachable"],
            Self::Hit => &["cache.hits"],
            Self::Miss => &["cache.misses"],
            Self::StaleUse => &["cache.stale"],
            Self::Eviction => &["cache.evictions"],
            Self::Invalidation => &["cache.invalidations"],
            Self::CheckSent => &["checks.sent"],
            Self::CheckRetried => &["checks.retried"],
            Self::CheckShared => &["checks.shared"],
            Self::CheckFailed(failure) => &["checks.failed.cause.", failure.code()],
            Self::Recheck => &["streams.rechecks"],
            Self::Closed(cause) => &["streams.closed.cause.", cause.code()],
        };
        define(proxy, MetricKind::Counter, name)
    }
}

fn define(proxy: &mut dyn Proxy, kind: MetricKind, name: &[&str]) -> MetricId {
    proxy.define_metric(kind, &["cu_router.", &name.concat()].concat())
}

impl Metrics {
    pub fn new(proxy: &mut dyn Proxy, config: &Config) -> Self {
        // Made now, so that Prometheus sees each at zero before its first event.
        let plain = {
            use Event::*;
            [
                Hit,
                Miss,
                StaleUse,
                Eviction,
                Invalidation,
                CheckSent,
                CheckShared,
                CheckRetried,
                UnitUnreachable,
                Recheck,
            ]
        };
        let events = (plain.into_iter())
            .chain(NotKept::ALL.map(Event::NotKept))
            .chain(Failure::ALL.map(Event::CheckFailed))
            .chain(CloseCause::ALL.map(Event::Closed));
        let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let cluster: String = config.access_control.cluster.chars().map(legal).collect();
        Self {
            counts: HashMap::new(),
            counters: events.map(|event| (event, event.define(proxy, config))).collect(),
            duration: define(proxy, MetricKind::Histogram, &["checks.duration_ms"]),
            failing: Failure::ALL.map(|cause| {
                let name = ["access_control.failing.cluster.", &cluster, ".cause.", cause.code()];
                define(proxy, MetricKind::Gauge, &name)
            }),
            open: define(proxy, MetricKind::Gauge, &["streams.open"]),
            shown_open: 0,
        }
    }

    pub fn count(&mut self, event: Event) {
        *self.counts.entry(event).or_default() += 1;
    }

    pub fn time_check(&self, proxy: &mut dyn Proxy, took: Millis) {
        proxy.record_metric(self.duration, took);
    }

    /// Each worker adds its own share, to the gauge of open streams too.
    pub fn publish(&mut self, proxy: &mut dyn Proxy, config: &Config, open_streams: usize) {
        for (event, count) in self.counts.drain() {
            let id = *self.counters.entry(event).or_insert_with(|| event.define(proxy, config));
            proxy.add_to_metric(id, count);
        }
        if open_streams != self.shown_open {
            proxy.add_to_metric(self.open, open_streams as i64 - self.shown_open as i64);
            self.shown_open = open_streams;
        }
    }

    /// Set, not added up: the last check on any worker speaks for all.
    pub fn show_health(&self, proxy: &mut dyn Proxy, failure: Option<Failure>) {
        for (cause, id) in Failure::ALL.into_iter().zip(self.failing) {
            proxy.record_metric(id, (failure == Some(cause)).into());
        }
    }
}
