//! What a slot of shared data holds: a few entries, behind a format version.

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::policy::Policy;

const FORMAT: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry<'a> {
    #[serde(borrow, with = "serde_bytes")]
    pub key: &'a [u8],
    /// A packed verdict. Empty where the entry only marks that an older one is void.
    #[serde(borrow, with = "serde_bytes")]
    pub verdict: &'a [u8],
    pub allows: bool,
    /// It has served a second request, unlike the entries of a flood.
    pub reused: bool,
    /// When its check was sent: the verdict cannot be older than that.
    pub asked_at: Millis,
    /// The most that a JWT's `exp` and `Cache-Control` let it live.
    pub max_age: Option<Millis>,
    /// How long its writer's policy has a use for it.
    pub useful_for: Millis,
    /// A check has just failed or is under way; until then, stale use need not ask.
    pub retry_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Fresh,
    Stale,
    Expired,
}

impl Entry<'_> {
    /// By the reader's policy, since routes with different policies share entries.
    pub fn age(&self, policy: &Policy, now: Millis) -> Age {
        let age = now.saturating_sub(self.asked_at);
        if self.max_age.is_some_and(|max_age| age >= max_age) {
            Age::Expired
        } else if age < if self.allows { policy.allow_for } else { policy.deny_for } {
            Age::Fresh
        } else if self.allows && age < policy.allow_for + policy.stale_for {
            Age::Stale
        } else {
            Age::Expired
        }
    }

    pub fn is_useful(&self, now: Millis) -> bool {
        now.saturating_sub(self.asked_at) < self.useful_for
    }

    /// The entry of the least worth is evicted first.
    pub fn worth(&self, now: Millis) -> (bool, bool, bool, Millis) {
        (self.is_useful(now), self.reused, self.allows, self.asked_at)
    }
}

/// Bytes of another format, such as another release left, hold no entries.
pub fn decode(slot: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let mut rest = slot.strip_prefix(&[FORMAT]).unwrap_or_default();
    std::iter::from_fn(move || {
        let entry;
        (entry, rest) = postcard::take_from_bytes(rest).ok()?;
        Some(entry)
    })
}

pub fn encode(entries: &[Entry]) -> Vec<u8> {
    let append = |slot, entry| postcard::to_extend(entry, slot);
    let mut slot = Vec::with_capacity(entries.iter().map(|entry| 64 + entry.verdict.len()).sum());
    slot.push(FORMAT);
    entries.iter().try_fold(slot, append).unwrap_or_default()
}
