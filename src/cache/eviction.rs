//! Which entry of a slot makes room for a new one. No caller can push out another's verdict by
//! sending many requests: a user's own entries go first, and a stranger's displace no allow at all.

use std::cmp::Reverse;

use super::entry::Entry;
use crate::Millis;
use crate::pipeline::verdict::VerdictKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    Stored,
    /// In the place of an entry that was still of use.
    Evicted,
    NoRoom,
}

pub fn place(entries: &mut Vec<Entry>, ways: usize, new: Entry, now: Millis) -> Placement {
    if let Some(old) = entries.iter_mut().find(|entry| entry.key == new.key) {
        if new.precedence() >= old.precedence() {
            *old = Entry { reused: old.reused, ..new };
        }
        return Placement::Stored;
    }
    // A denial of no use is still worth a free place, where it stops an allow that it overtook.
    if new.allows() && !new.is_useful(now) {
        return Placement::NoRoom;
    }
    if entries.len() < ways {
        entries.push(new);
        return Placement::Stored;
    }
    let worth = |entry: &Entry| {
        let kind = entry.verdict.kind;
        let held = entries.iter().chain([&new]).filter(|other| other.verdict.kind == kind).count();
        let is_anothers = kind != new.verdict.kind || kind == VerdictKind::AnonymousAllow;
        let claim = (entry.is_useful(now), entry.allows(), is_anothers, rank(kind), Reverse(held));
        (claim, entry.reused, entry.verdict.checked_at)
    };
    let victim = entries.iter().enumerate().min_by_key(|(_, entry)| worth(entry));
    let Some(victim) = victim.map(|(index, _)| index).and_then(|index| entries.get_mut(index))
    else {
        return Placement::NoRoom;
    };
    // Anyone can make anonymous allows, and nothing tells whose they are.
    let may_evict = match (new.verdict.kind, victim.verdict.kind) {
        // The two entries of one denial must not displace each other.
        (VerdictKind::Denial, _) if victim.precedence() == new.precedence() => false,
        (VerdictKind::Allow(_), _) | (_, VerdictKind::Denial) => new.is_useful(now),
        _ => false,
    };
    let placement = match victim.is_useful(now) {
        false => Placement::Stored,
        true if may_evict => Placement::Evicted,
        true => return Placement::NoRoom,
    };
    *victim = new;
    placement
}

/// All users rank the same.
fn rank(kind: VerdictKind) -> VerdictKind {
    kind.min(VerdictKind::Allow(0))
}
