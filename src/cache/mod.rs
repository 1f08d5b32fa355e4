//! The verdicts that all workers share. Shared data cannot delete a key, so the cache is a fixed
//! number of slots. Each holds a few entries and changes as a whole, by compare-and-swap.

pub mod entry;
mod key;

use crate::Millis;
use crate::policy::Policy;
use crate::verdict::{Judged, Packed};
use entry::{Age, Entry};
pub use key::{Key, KeyMaker};

const WAYS: u32 = 4;
/// A larger verdict serves its waiters and is not kept.
pub const MAX_VERDICT: usize = 8192;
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
    Fresh(Dated),
    /// An allow that may serve only while the service is failing.
    Stale {
        allow: Dated,
        retry_at: Millis,
    },
    Miss,
}

/// A key's slot, as it was when read. Fetching bytes from Envoy is the dearest thing the filter
/// does, so a write starts from this, and reads again only if the slot has changed since.
pub struct Seen {
    pub key: Key,
    bytes: Vec<u8>,
    version: u32,
}

/// A verdict, and when its check was sent.
#[derive(Clone, Debug, PartialEq)]
pub struct Dated {
    pub packed: Packed,
    pub asked_at: Millis,
}

impl Cache {
    pub fn new(entries: u32) -> Self {
        let ways = entries.clamp(1, WAYS);
        Self { slots: (entries / ways).max(1), ways: ways as usize }
    }

    pub fn read(&self, store: &mut impl Store, key: Key) -> Seen {
        let (bytes, version) = store.read(self.slot(key));
        Seen { key, bytes, version }
    }

    pub fn look_up(
        &self,
        store: &mut impl Store,
        seen: &Seen,
        policy: &Policy,
        now: Millis,
    ) -> Lookup {
        let Some(entry) = entry::decode(&seen.bytes).find(|entry| entry.key == seen.key.0) else {
            return Lookup::Miss;
        };
        let dated = || Dated { packed: Packed(entry.verdict.to_vec()), asked_at: entry.asked_at };
        let found = match entry.age(policy, now) {
            Age::Fresh => Lookup::Fresh(dated()),
            Age::Stale => Lookup::Stale { allow: dated(), retry_at: entry.retry_at },
            Age::Expired => return Lookup::Miss,
        };
        if !entry.reused {
            self.change(store, seen, |entry| Some(Entry { reused: true, ..entry }));
        }
        found
    }

    /// Records a verdict. Even one that may not be reused ends what the key had before.
    /// Returns whether an entry that was still of use had to make room.
    pub fn insert(
        &self,
        store: &mut impl Store,
        seen: &Seen,
        judged: &Judged,
        policy: &Policy,
        (asked_at, now): (Millis, Millis),
    ) -> bool {
        let Judged { packed: Packed(verdict), allows, max_age } = judged;
        let max_age = if verdict.len() > MAX_VERDICT { Some(0) } else { *max_age };
        let life = if *allows { policy.allow_for + policy.stale_for } else { policy.deny_for };
        let new = Entry {
            key: &seen.key.0,
            verdict: if max_age == Some(0) { &[] } else { verdict },
            allows: *allows,
            reused: false,
            asked_at,
            max_age,
            useful_for: life.min(max_age.unwrap_or(life)),
            retry_at: 0,
        };
        let mut latest = None;
        for _ in 0..ATTEMPTS {
            let slot: &Seen = latest.as_ref().unwrap_or(seen);
            let mut entries: Vec<_> = entry::decode(&slot.bytes).collect();
            match self.place(&mut entries, new, now) {
                Some(evicted) if self.write(store, slot, &entries) => return evicted,
                // Only a write proves that the first view still holds.
                None if latest.is_some() => return false,
                _ => latest = Some(self.read(store, seen.key)),
            }
        }
        // Losing the neighbours costs a few checks; losing a deny could keep an allow alive.
        !allows && store.write(self.slot(seen.key), &entry::encode(&[new]), None)
    }

    /// Lets the key's stale allow serve without a check until `retry_at`.
    pub fn postpone(&self, store: &mut impl Store, key: Key, retry_at: Millis) {
        let seen = self.read(store, key);
        self.change(store, &seen, |entry| entry.allows.then_some(Entry { retry_at, ..entry }));
    }

    /// Voids the allow that was asked for at `asked_at`, but no later verdict.
    pub fn forget(&self, store: &mut impl Store, key: Key, asked_at: Millis) -> bool {
        let seen = self.read(store, key);
        self.change(store, &seen, |entry| {
            let void = Entry { verdict: &[], max_age: Some(0), useful_for: 0, ..entry };
            (entry.allows && entry.asked_at <= asked_at && entry != void).then_some(void)
        })
    }

    /// `None` if the slot stays as it is, else whether a useful entry was evicted.
    fn place<'a>(&self, entries: &mut Vec<Entry<'a>>, new: Entry<'a>, now: Millis) -> Option<bool> {
        if let Some(old) = entries.iter_mut().find(|entry| entry.key == new.key) {
            // Answers can overtake each other. The later question wins, and a deny wins a tie.
            let newer = (new.asked_at, !new.allows) >= (old.asked_at, !old.allows);
            return newer.then(|| *old = Entry { reused: old.reused, ..new }).map(|()| false);
        }
        // A deny of no use is still worth a free place, where it stops an allow that it overtook.
        if new.allows && !new.is_useful(now) {
            return None;
        }
        if entries.len() < self.ways {
            entries.push(new);
            return Some(false);
        }
        let victim = entries.iter_mut().min_by_key(|entry| entry.worth(now))?;
        let evicts = victim.is_useful(now);
        (new.is_useful(now) || !evicts).then(|| *victim = new).map(|()| evicts)
    }

    /// Replaces the key's entry, if it has one and `edit` gives another.
    fn change(
        &self,
        store: &mut impl Store,
        seen: &Seen,
        edit: impl Fn(Entry) -> Option<Entry>,
    ) -> bool {
        let mut latest = None;
        for _ in 0..ATTEMPTS {
            let slot: &Seen = latest.as_ref().unwrap_or(seen);
            let mut entries: Vec<_> = entry::decode(&slot.bytes).collect();
            let own = entries.iter_mut().find(|entry| entry.key == seen.key.0);
            if own.and_then(|own| edit(*own).map(|new| *own = new)).is_none() {
                return false;
            }
            if self.write(store, slot, &entries) {
                return true;
            }
            latest = Some(self.read(store, seen.key));
        }
        false
    }

    fn write(&self, store: &mut impl Store, over: &Seen, entries: &[Entry]) -> bool {
        store.write(self.slot(over.key), &entry::encode(entries), Some(over.version))
    }

    fn slot(&self, key: Key) -> u32 {
        (key.halves().0 % u64::from(self.slots)) as u32
    }
}
