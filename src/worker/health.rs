//! What a worker's last check says about the service.

use crate::Millis;
use crate::verdict::Failure;

/// After this long, a timeout no longer says anything about the service.
const MEMORY: Millis = 30_000;

#[derive(Default)]
pub struct Health {
    last_failure: Option<(Failure, Millis)>,
    unreported: bool,
    reported: (Option<Failure>, Millis),
}

impl Health {
    pub fn record(&mut self, failure: Option<Failure>, now: Millis) {
        self.last_failure = failure.map(|failure| (failure, now));
        self.unreported = true;
    }

    /// Only timeouts count. Other failures are quick to wait for, and one caller can provoke them.
    pub fn is_hanging(&self, now: Millis) -> bool {
        matches!(self.last_failure, Some((Failure::Timeout, at)) if now < at + MEMORY)
    }

    /// How the last check went, if one has ended since this last said so. The same news waits a
    /// second, but is repeated, since another worker may have had other news in between.
    pub fn take_news(&mut self, now: Millis) -> Option<Option<Failure>> {
        let news = self.last_failure.map(|(failure, _)| failure);
        let (told, at) = self.reported;
        if !self.unreported || (news == told && now < at + 1000) {
            return None;
        }
        (self.unreported, self.reported) = (false, (news, now));
        Some(news)
    }
}
