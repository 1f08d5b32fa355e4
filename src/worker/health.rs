//! What a worker's last check says about the service.

use crate::Millis;
use crate::verdict::Failure;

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
    /// Returns whether the gauge should be set.
    pub fn record(&mut self, failure: Option<Failure>, now: Millis) -> bool {
        let is_news = failure.or(self.last).is_some() || now >= self.at + REPEAT;
        if is_news {
            *self = Self { last: failure, at: now };
        }
        is_news
    }

    pub fn is_failing(&self) -> bool {
        self.last.is_some()
    }

    /// Only timeouts count. Other failures are quick to wait for, and one caller can provoke them.
    pub fn is_hanging(&self, now: Millis) -> bool {
        self.last == Some(Failure::Timeout) && now < self.at + MEMORY
    }
}
