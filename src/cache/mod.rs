//! The verdicts that all workers share. Shared data cannot delete a key, so the cache is a fixed
//! number of slots. Each holds a few entries and changes as a whole, by compare-and-swap.
//!
//! A request's denial lies in the slot of its allow, so that one read finds either.

pub mod entry;
mod eviction;

use crate::Millis;
use crate::model::policy::Policy;
use crate::pipeline::key::{Key, Keys};
pub use entry::CachedVerdict;
use entry::{Age, Entry};
pub use eviction::Placement;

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

/// A request's slot, as it was when read. Fetching bytes from Envoy is the dearest thing the filter
/// does, so a write starts from this, and reads again only if the slot has changed since.
pub struct SlotSnapshot {
    pub keys: Keys,
    entries: Vec<Entry>,
    version: u32,
}

impl SlotSnapshot {
    /// The latest word on the request, however old it is.
    pub fn latest(&self) -> Option<&Entry> {
        let is_own = |entry: &&Entry| entry.key == self.keys.allow || entry.key == self.keys.whole;
        let precedence = |entry: &&Entry| (entry.precedence(), entry.key == self.keys.whole);
        self.entries.iter().filter(is_own).max_by_key(precedence)
    }
}

impl Cache {
    pub fn new(entries: u32) -> Self {
        let ways = entries.clamp(1, WAYS);
        Self { slots: (entries / ways).max(1), ways: ways as usize }
    }

    pub fn read(&self, store: &mut dyn Store, keys: Keys) -> SlotSnapshot {
        let (bytes, version) = store.read(self.slot(keys.allow));
        SlotSnapshot { keys, entries: entry::decode(&bytes), version }
    }

    pub fn look_up(
        &self,
        store: &mut dyn Store,
        slot: &SlotSnapshot,
        policy: &Policy,
        now: Millis,
    ) -> Lookup {
        let Some(entry) = slot.latest() else { return Lookup::Miss };
        let found = match entry.age(policy, now) {
            Age::Fresh => Lookup::Fresh(entry.verdict.clone()),
            Age::Stale => Lookup::Stale { allow: entry.verdict.clone(), retry_at: entry.retry_at },
            Age::Expired => return Lookup::Miss,
        };
        if entry.allows() && !entry.reused {
            self.change_allow(store, slot.keys, |entry| entry.reused = true);
        }
        found
    }

    /// Records entries for a request, and returns what became of the last.
    pub fn insert(
        &self,
        store: &mut dyn Store,
        slot: SlotSnapshot,
        new: &[Entry],
        now: Millis,
    ) -> Placement {
        let key = slot.keys.allow;
        let had_allow = slot.entries.iter().any(|entry| entry.key == key && entry.allows());
        let placed = self.update(store, slot, |entries| {
            let place = |_, new: &Entry| eviction::place(entries, self.ways, new.clone(), now);
            new.iter().fold(Placement::Stored, place)
        });
        // Losing the neighbours costs a few checks; losing a denial would keep an allow alive.
        if placed.is_none() && had_allow && new.iter().any(|it| it.key == key && !it.allows()) {
            store.write(self.slot(key), &entry::encode(new), None);
        }
        placed.unwrap_or(Placement::NoRoom)
    }

    /// Lets the stale allow serve without a check until `retry_at`.
    pub fn postpone(&self, store: &mut dyn Store, keys: Keys, retry_at: Millis) {
        self.change_allow(store, keys, |entry| entry.retry_at = retry_at);
    }

    /// Has the next request ask again, unless the allow is of a later check than `checked_at`.
    pub fn invalidate(&self, store: &mut dyn Store, keys: Keys, checked_at: Millis) -> bool {
        self.change_allow(store, keys, |entry| {
            entry.suspect |= entry.verdict.checked_at <= checked_at
        })
    }

    /// Edits the request's allow, if it has one. Returns whether that changed it.
    fn change_allow(&self, store: &mut dyn Store, keys: Keys, edit: impl Fn(&mut Entry)) -> bool {
        let edit = |entries: &mut Vec<Entry>| {
            let allow = entries.iter_mut().find(|entry| entry.key == keys.allow && entry.allows());
            allow.is_some_and(|allow| {
                let before = allow.clone();
                edit(allow);
                *allow != before
            })
        };
        let mut slot = self.read(store, keys);
        edit(&mut slot.entries) && self.update(store, slot, edit).is_some()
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
            let bytes = entry::encode(&slot.entries);
            if store.write(self.slot(slot.keys.allow), &bytes, Some(slot.version)) {
                return Some(result);
            }
            slot = self.read(store, slot.keys);
        }
        None
    }

    fn slot(&self, key: Key) -> u32 {
        (key.halves().0 % u64::from(self.slots)) as u32
    }
}
