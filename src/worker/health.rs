//! What a worker's latest checks say about the service.

use super::context::Context;
use crate::Millis;
use crate::pipeline::verdict::Failure;

/// After this long, a failure no longer says anything about the service.
const MEMORY: Millis = 30_000;
/// Good news is repeated this often, since another worker may have had bad news in between.
const REPEAT: Millis = 100;

#[derive(Default)]
pub struct Health {
    /// What the gauge was last set to, and when.
    shown: (Option<Failure>, Millis),
    /// The last two failures since an answer that say something of the service, and the time of the later.
    failures: [Option<Failure>; 2],
    failed_at: Millis,
}

impl Health {
    pub fn record_answer(&mut self, cx: &mut Context) {
        self.failures = [None; 2];
        if self.is_failing() || cx.now >= self.shown.1 + REPEAT {
            self.show(cx, None);
        }
    }

    /// Unless it `is_telling`, the fault may lie with the request.
    pub fn record_failure(&mut self, cx: &mut Context, failure: Failure, is_telling: bool) {
        if is_telling {
            let [_, last] = self.failures;
            self.failures = [last.filter(|_| cx.now < self.failed_at + MEMORY), Some(failure)];
            self.failed_at = cx.now;
        }
        self.show(cx, Some(failure));
    }

    pub fn is_failing(&self) -> bool {
        self.shown.0.is_some()
    }

    /// One failure may be chance. Two in a row are an outage.
    pub fn is_down(&self) -> bool {
        self.failures.iter().all(Option::is_some)
    }

    pub fn is_hanging(&self, now: Millis) -> bool {
        self.failures == [Some(Failure::Timeout); 2] && now < self.failed_at + MEMORY
    }

    fn show(&mut self, cx: &mut Context, failure: Option<Failure>) {
        self.shown = (failure, cx.now);
        cx.metrics.show_health(cx.proxy, failure);
    }
}
