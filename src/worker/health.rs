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
    last: Option<Failure>,
    before: Option<Failure>,
    /// When it was last news.
    at: Millis,
}

impl Health {
    pub fn record(&mut self, cx: &mut Context, failure: Option<Failure>) {
        if failure.or(self.last).is_some() || cx.now >= self.at + REPEAT {
            let before = self.last.filter(|_| cx.now < self.at + MEMORY);
            *self = Self { last: failure, before, at: cx.now };
            cx.metrics.show_health(cx.proxy, failure);
        }
    }

    pub fn is_failing(&self) -> bool {
        self.last.is_some()
    }

    /// One failure may be chance. Two in a row are an outage.
    pub fn is_down(&self) -> bool {
        self.last.and(self.before).is_some()
    }

    pub fn is_hanging(&self, now: Millis) -> bool {
        [self.before, self.last] == [Some(Failure::Timeout); 2] && now < self.at + MEMORY
    }
}
