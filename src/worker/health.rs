//! What a worker's last check says about the service.

use super::context::Context;
use crate::Millis;
use crate::pipeline::verdict::Failure;

/// After this long, a timeout no longer says anything about the service.
const MEMORY: Millis = 30_000;
/// Good news is repeated this often, since another worker may have had bad news in between.
const REPEAT: Millis = 100;

#[derive(Default)]
pub struct Health {
    last: Option<Failure>,
    /// When it was last news.
    at: Millis,
}

impl Health {
    pub fn record(&mut self, cx: &mut Context, failure: Option<Failure>) {
        if failure.or(self.last).is_some() || cx.now >= self.at + REPEAT {
            *self = Self { last: failure, at: cx.now };
            cx.metrics.show_health(cx.proxy, failure);
        }
    }

    pub fn is_failing(&self) -> bool {
        self.last.is_some()
    }

    /// Only timeouts count. Other failures are quick to wait for, and one caller can provoke them.
    pub fn is_hanging(&self, now: Millis) -> bool {
        self.last == Some(Failure::Timeout) && now < self.at + MEMORY
    }
}
