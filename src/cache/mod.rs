//! The verdicts that all workers share. Shared data cannot delete a key, so the cache is a fixed
//! number of slots. Each holds a few entries and changes as a whole, by compare-and-swap.

pub mod entry;

use crate::Millis;
use crate::model::policy::Policy;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::EncodedVerdict;
use entry::{Age, Entry};

const WAYS: u32 = 4;
const ATTEMPTS: usize = 8;

/// Shared data.
pub trait Store {
    /// The slot's bytes and their version.
    fn read(&mut self, slot: u32) -> (Vec<u8>, u32);
    /// False if `version` is given and is no longer the slot's.
    fn write(&mut self, slot: u32, bytes: &[u8], version: Option<u32>) -> bool;
}

pub struct Cache {
    slots: u32,
    ways: usize,
}

#[derive(Debug, PartialEq)]
pub enum Lookup {
    Fresh(CachedVerdict),
    /// An allow that may serve only while the service is failing.
    Stale {
        allow: CachedVerdict,
        retry_at: Millis,
    },
    Miss,
}

/// A key's slot, as it was when read. Fetching bytes from Envoy is the dearest thing the filter
/// does, so a write starts from this, and reads again only if the slot has changed since.
pub struct SlotSnapshot {
    pub key: Key,
    entries: Vec<Entry>,
    version: u32,
}

/// A verdict, and when its check was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct CachedVerdict {
    pub encoded: EncodedVerdict,
    pub checked_at: Millis,
}

impl Cache {
    pub fn new(entries: u32) -> Self {
        let ways = entries.clamp(1, WAYS);
        Self { slots: (entries / ways).max(1), ways: ways as usize }
    }

    pub fn read(&self, store: &mut dyn Store, key: Key) -> SlotSnapshot {
        let (bytes, version) = store.read(self.slot(key));
        SlotSnapshot { key, entries: entry::decode(&bytes), version }
    }

    pub fn look_up(
        &self,
        store: &mut dyn Store,
        slot: &SlotSnapshot,
        policy: &Policy,
        now: Millis,
    ) -> Lookup {
        let Some(entry) = slot.entries.iter().find(|entry| entry.key == slot.key) else {
            return Lookup::Miss;
        };
        let cached = CachedVerdict { encoded: entry.verdict.clone(), checked_at: entry.checked_at };
        let found = match entry.age(policy, now) {
            Age::Fresh => Lookup::Fresh(cached),
            Age::Stale => Lookup::Stale { allow: cached, retry_at: entry.retry_at },
            Age::Expired => return Lookup::Miss,
        };
        if !entry.reused {
            self.change(store, slot.key, |entry| entry.reused = true);
        }
        found
    }

    /// Records a verdict. Even one that may not be reused ends what the key had before.
    /// Returns whether an entry that was still of use had to make room.
    pub fn insert(
        &self,
        store: &mut dyn Store,
        slot: SlotSnapshot,
        new: Entry,
        now: Millis,
    ) -> bool {
        let placed = self.update(store, slot, |entries| self.place(entries, new.clone(), now));
        // Losing the neighbours costs a few checks; losing a deny could keep an allow alive.
        placed.unwrap_or_else(|| {
            !new.allows && store.write(self.slot(new.key), &entry::encode(&[new]), None)
        })
    }

    /// Lets the key's stale allow serve without a check until `retry_at`.
    pub fn postpone(&self, store: &mut dyn Store, key: Key, retry_at: Millis) {
        self.change(store, key, |entry| entry.retry_at = retry_at);
    }

    /// Voids the allow that was checked at `checked_at`, but no later verdict.
    pub fn forget(&self, store: &mut dyn Store, key: Key, checked_at: Millis) -> bool {
        self.change(store, key, |entry| {
            if entry.allows && entry.checked_at <= checked_at {
                (entry.max_age, entry.useful_for) = (Some(0), 0);
            }
        })
    }

    /// Returns whether a useful entry was evicted.
    fn place(&self, entries: &mut Vec<Entry>, new: Entry, now: Millis) -> bool {
        if let Some(old) = entries.iter_mut().find(|entry| entry.key == new.key) {
            // Answers can overtake each other. The later check wins, and a deny wins a tie.
            if (new.checked_at, !new.allows) >= (old.checked_at, !old.allows) {
                *old = Entry { reused: old.reused, ..new };
            }
        } else if new.allows && !new.is_useful(now) {
            // A deny of no use is still worth a free place, where it stops an allow that it overtook.
        } else if entries.len() < self.ways {
            entries.push(new);
        } else if let Some(victim) = entries.iter_mut().min_by_key(|entry| entry.worth(now))
            && (new.is_useful(now) || !victim.is_useful(now))
        {
            return std::mem::replace(victim, new).is_useful(now);
        }
        false
    }

    /// Edits the key's entry, if it has one. Returns whether that changed it.
    fn change(&self, store: &mut dyn Store, key: Key, edit: impl Fn(&mut Entry)) -> bool {
        let slot = self.read(store, key);
        let changed = self.update(store, slot, |entries| {
            let before = entries.clone();
            entries.iter_mut().filter(|entry| entry.key == key).for_each(&edit);
            *entries != before
        });
        changed.unwrap_or(false)
    }

    /// Edits a slot by compare-and-swap. `None` if other workers kept getting there first.
    fn update<T>(
        &self,
        store: &mut dyn Store,
        mut slot: SlotSnapshot,
        edit: impl Fn(&mut Vec<Entry>) -> T,
    ) -> Option<T> {
        for _ in 0..ATTEMPTS {
            let result = edit(&mut slot.entries);
            if store.write(self.slot(slot.key), &entry::encode(&slot.entries), Some(slot.version)) {
                return Some(result);
            }
            slot = self.read(store, slot.key);
        }
        None
    }

    fn slot(&self, key: Key) -> u32 {
        (key.halves().0 % u64::from(self.slots)) as u32
    }
}
