//! What a slot of shared data holds: a few entries, behind a format version.

use serde::{Deserialize, Serialize};

use crate::Millis;
use crate::model::policy::Policy;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::{EncodedVerdict, VerdictKind};

const FORMAT: u8 = 2;

/// A verdict, and when its check was sent: it cannot be older than that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CachedVerdict {
    pub encoded: EncodedVerdict,
    pub kind: VerdictKind,
    pub checked_at: Millis,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Key,
    pub verdict: CachedVerdict,
    /// The most that a JWT's `exp` and `Cache-Control` let it live.
    pub max_age: Option<Millis>,
    /// How long its writer's policy has a use for it.
    pub useful_for: Millis,
    /// It has served a second request, unlike the entries of a flood.
    pub reused: bool,
    /// Its unit could not be reached, so it serves only while the service fails.
    pub suspect: bool,
    /// The service is failing, and until then stale use need not ask.
    pub retry_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Age {
    Fresh,
    Stale,
    Expired,
}

impl Entry {
    /// With a `max_age` of zero it keeps no verdict, and only ends what the key had before.
    pub fn new(
        key: Key,
        verdict: &CachedVerdict,
        max_age: Option<Millis>,
        policy: &Policy,
    ) -> Self {
        let life = policy.life(verdict.kind != VerdictKind::Denial);
        let encoded =
            if max_age == Some(0) { EncodedVerdict::default() } else { verdict.encoded.clone() };
        let useful_for = match (verdict.kind, max_age) {
            // An allow that it overtook may arrive for this long.
            (VerdictKind::Denial, Some(0)) => policy.timeout,
            _ => life.min(max_age.unwrap_or(life)),
        };
        let verdict = CachedVerdict { encoded, ..*verdict };
        Self { key, verdict, max_age, useful_for, reused: false, suspect: false, retry_at: 0 }
    }

    pub fn allows(&self) -> bool {
        self.verdict.kind != VerdictKind::Denial
    }

    /// By the reader's policy, since routes with different policies share entries.
    pub fn age(&self, policy: &Policy, now: Millis) -> Age {
        let age = now.saturating_sub(self.verdict.checked_at);
        let fresh_for = if self.allows() { policy.allow_for } else { policy.deny_for };
        if self.is_void(now) {
            Age::Expired
        } else if age < fresh_for && !self.suspect {
            Age::Fresh
        } else if age < policy.life(self.allows()) && policy.stale_for > 0 {
            Age::Stale
        } else {
            Age::Expired
        }
    }

    /// Whether it is past use under any policy.
    pub fn is_void(&self, now: Millis) -> bool {
        self.max_age.is_some_and(|max_age| now.saturating_sub(self.verdict.checked_at) >= max_age)
    }

    pub fn is_useful(&self, now: Millis) -> bool {
        now.saturating_sub(self.verdict.checked_at) < self.useful_for
    }

    /// Answers can overtake each other. The later check wins, and a denial wins a tie.
    pub fn precedence(&self) -> (Millis, bool) {
        (self.verdict.checked_at, !self.allows())
    }
}

/// Bytes of another format, such as another release left, hold no entries.
pub fn decode(slot: &[u8]) -> Vec<Entry> {
    slot.strip_prefix(&[FORMAT]).and_then(|it| postcard::from_bytes(it).ok()).unwrap_or_default()
}

pub fn encode(entries: &[Entry]) -> Vec<u8> {
    postcard::to_extend(&(FORMAT, entries), Vec::with_capacity(1024)).unwrap_or_default()
}
