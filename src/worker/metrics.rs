//! Metrics. The ABI has no labels, so they are spelled `.label.value` for Envoy to cut out.

use super::host::{Host, MetricId, MetricKind};
use super::recheck::Closure;
use crate::config::Config;
use crate::refusal::Reason;
use crate::verdict::Failure;

/// Stands for the rule where none matched. No rule's name can start so.
pub const NO_RULE: &str = "_none";
const OUTCOMES: usize = Reason::COUNT + 2;

#[derive(Clone, Copy)]
pub enum Outcome {
    Allowed,
    Denied,
    Refused(Reason),
}

pub struct Metrics {
    pub hits: MetricId,
    pub misses: MetricId,
    pub stale: MetricId,
    pub evictions: MetricId,
    pub invalidations: MetricId,
    pub sent: MetricId,
    pub shared: MetricId,
    pub duration: MetricId,
    pub rechecks: MetricId,
    failed: Vec<MetricId>,
    failing: Vec<MetricId>,
    closed: Vec<MetricId>,
    open: MetricId,
    shown_open: usize,
    /// For each rule, then for no rule. Made on first use, as most pairs never occur.
    requests: Vec<[Option<MetricId>; OUTCOMES]>,
}

impl Outcome {
    pub fn code(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Denied => "denied",
            Self::Refused(reason) => reason.code(),
        }
    }

    fn index(self) -> usize {
        match self {
            Self::Allowed => Reason::COUNT,
            Self::Denied => Reason::COUNT + 1,
            Self::Refused(reason) => reason as usize,
        }
    }
}

impl Metrics {
    pub fn new(host: &mut impl Host, config: &Config) -> Self {
        use MetricKind::{Counter, Gauge, Histogram};
        let mut define =
            |kind, name: &str| host.define_metric(kind, &["cu_router.", name].concat());
        let mut by_cause = |kind, name: &str, causes: &[&str]| -> Vec<_> {
            causes.iter().map(|cause| define(kind, &[name, ".cause.", cause].concat())).collect()
        };
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
        let cluster: String = config.access_control.cluster.chars().map(plain).collect();
        let failures = Failure::ALL.map(Failure::code);
        Self {
            failed: by_cause(Counter, "checks.failed", &failures),
            failing: by_cause(
                Gauge,
                &format!("access_control.failing.cluster.{cluster}"),
                &failures,
            ),
            closed: by_cause(Counter, "streams.closed", &Closure::ALL.map(Closure::code)),
            hits: define(Counter, "cache.hits"),
            misses: define(Counter, "cache.misses"),
            stale: define(Counter, "cache.stale"),
            evictions: define(Counter, "cache.evictions"),
            invalidations: define(Counter, "cache.invalidations"),
            sent: define(Counter, "checks.sent"),
            shared: define(Counter, "checks.shared"),
            duration: define(Histogram, "checks.duration_ms"),
            rechecks: define(Counter, "streams.rechecks"),
            open: define(Gauge, "streams.open"),
            shown_open: 0,
            requests: vec![[None; OUTCOMES]; config.rules.len() + 1],
        }
    }

    pub fn count_request(
        &mut self,
        host: &mut impl Host,
        rule: Option<(usize, &str)>,
        outcome: Outcome,
    ) {
        let (row, name) = rule.unwrap_or((self.requests.len() - 1, NO_RULE));
        if let Some(known) = self.requests.get_mut(row).and_then(|row| row.get_mut(outcome.index()))
        {
            let id = *known.get_or_insert_with(|| {
                let name = format!("cu_router.requests.rule.{name}.outcome.{}", outcome.code());
                host.define_metric(MetricKind::Counter, &name)
            });
            host.add_to_metric(id, 1);
        }
    }

    pub fn count_failure(&self, host: &mut impl Host, failure: Failure) {
        self.failed.get(failure as usize).inspect(|id| host.add_to_metric(**id, 1));
    }

    pub fn count_closure(&self, host: &mut impl Host, closure: Closure) {
        self.closed.get(closure as usize).inspect(|id| host.add_to_metric(**id, 1));
    }

    /// Set, not added up: the last check on any worker speaks for all.
    pub fn show_health(&self, host: &mut impl Host, failure: Option<Failure>) {
        for (cause, id) in Failure::ALL.into_iter().zip(&self.failing) {
            host.record_metric(*id, (failure == Some(cause)).into());
        }
    }

    /// Each worker adds its own share.
    pub fn show_open_streams(&mut self, host: &mut impl Host, open: usize) {
        if open != self.shown_open {
            host.add_to_metric(self.open, open as i64 - self.shown_open as i64);
            self.shown_open = open;
        }
    }
}
