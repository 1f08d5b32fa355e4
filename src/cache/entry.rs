//! What a slot of shared data holds: a few entries, behind a format version.

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::model::policy::Policy;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::{EncodedVerdict, NewVerdict};

const FORMAT: u8 = 2;
/// A larger verdict serves its waiters and is not kept.
const MAX_VERDICT: usize = 8192;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Key,
    /// Empty where the entry only marks that an older one is void.
    pub verdict: EncodedVerdict,
    pub allows: bool,
    /// It has served a second request, unlike the entries of a flood.
    pub reused: bool,
    /// When its check was sent: the verdict cannot be older than that.
    pub checked_at: Millis,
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

impl Entry {
    pub fn new(key: Key, verdict: &NewVerdict, policy: &Policy, checked_at: Millis) -> Self {
        let NewVerdict { encoded, allows, max_age } = verdict;
        let max_age = if encoded.0.len() > MAX_VERDICT { Some(0) } else { *max_age };
        let life = if *allows { policy.allow_for + policy.stale_for } else { policy.deny_for };
        let verdict = if max_age == Some(0) { EncodedVerdict::default() } else { encoded.clone() };
        let (allows, useful_for) = (*allows, life.min(max_age.unwrap_or(life)));
        Self { key, verdict, allows, reused: false, checked_at, max_age, useful_for, retry_at: 0 }
    }

    /// By the reader's policy, since routes with different policies share entries.
    pub fn age(&self, policy: &Policy, now: Millis) -> Age {
        let age = now.saturating_sub(self.checked_at);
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
        now.saturating_sub(self.checked_at) < self.useful_for
    }

    /// The entry of the least worth is evicted first.
    pub fn worth(&self, now: Millis) -> (bool, bool, bool, Millis) {
        (self.is_useful(now), self.reused, self.allows, self.checked_at)
    }
}

/// Bytes of another format, such as another release left, hold no entries.
pub fn decode(slot: &[u8]) -> Vec<Entry> {
    slot.strip_prefix(&[FORMAT]).and_then(|it| postcard::from_bytes(it).ok()).unwrap_or_default()
}

pub fn encode(entries: &[Entry]) -> Vec<u8> {
    postcard::to_extend(&(FORMAT, entries), Vec::with_capacity(1024)).unwrap_or_default()
}
