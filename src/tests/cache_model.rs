//! The cache against a plain map.

use std::collections::BTreeMap;

use super::sim::{Shared, wasm_bindgen_test};
use super::{for_seeds, pick};
use crate::Millis;
use crate::cache::entry::Entry;
use crate::cache::{Cache, CachedVerdict, Lookup};
use crate::model::policy::Policy;
use crate::pipeline::key::{Key, Keys};
use crate::pipeline::verdict::{EncodedVerdict, VerdictKind};

const POLICY: Policy = Policy {
    timeout: 1,
    allow_for: 50,
    deny_for: 20,
    stale_for: 30,
    recheck_every: 0,
    recheck_grace: 0,
};

struct Known {
    verdict: CachedVerdict,
    expires: Millis,
    suspect: bool,
}

fn expected(known: Option<&Known>, now: Millis) -> Lookup {
    let Some(known) = known.filter(|known| now < known.expires) else { return Lookup::Miss };
    let allows = known.verdict.kind != VerdictKind::Denial;
    match (allows, known.suspect, now - known.verdict.checked_at) {
        (true, false, ..50) | (false, _, ..20) => Lookup::Fresh(known.verdict.clone()),
        (true, _, ..80) => Lookup::Stale { allow: known.verdict.clone(), retry_at: 0 },
        _ => Lookup::Miss,
    }
}

fn keys(name: u8) -> Keys {
    Keys { allow: Key(name.into()), whole: Key(name.into()), has_credential: true }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_cache_agrees_with_a_map_and_forgets_only_when_it_is_full() {
    for_seeds(100, |seed, rng| {
        let entries = pick(rng, &[1, 3, 8, 1024]);
        let (cache, store) = (Cache::new(entries), &mut Shared::default());
        let (mut model, mut now) = (BTreeMap::<u8, Known>::new(), 0);
        let mut snapshots = BTreeMap::new();
        for step in 0..500_u32 {
            now += rng.u64(1..4);
            let name = rng.u8(..12);
            let keys = keys(name);
            let snapshot = cache.read(store, keys);
            // A check takes a while, so its verdict is written from an older snapshot of the slot.
            let earlier =
                snapshots.insert(name, cache.read(store, keys)).unwrap_or(cache.read(store, keys));
            match rng.u8(..10) {
                0..3 => {
                    use VerdictKind::*;
                    let kind = pick(rng, &[Denial, Denial, AnonymousAllow, Allow(1), Allow(2)]);
                    let max_age = rng.bool().then(|| rng.u64(..100));
                    let encoded = EncodedVerdict(step.to_le_bytes().into());
                    let verdict = CachedVerdict { encoded, kind, checked_at: now };
                    cache.insert(
                        store,
                        earlier,
                        &[Entry::new(keys.allow, &verdict, max_age, &POLICY)],
                        now,
                    );
                    let expires = max_age.map_or(Millis::MAX, |max_age| now + max_age);
                    model.insert(name, Known { verdict, expires, suspect: false });
                }
                3 => {
                    cache.invalidate(store, keys, now);
                    model.entry(name).and_modify(|known| known.suspect = true);
                }
                _ => {
                    let found = cache.look_up(store, &snapshot, &POLICY, now);
                    if entries == 1024 || found != Lookup::Miss {
                        assert_eq!(
                            found,
                            expected(model.get(&name), now),
                            "seed {seed}, step {step}"
                        );
                    }
                }
            }
        }
        let held = store.slots.values().map(|(bytes, _)| crate::cache::entry::decode(bytes).len());
        assert!(held.sum::<usize>() <= entries as usize, "seed {seed}");
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn a_slot_of_another_format_is_empty_and_can_be_written() {
    let (cache, store, keys) = (Cache::new(4), &mut Shared::default(), keys(1));
    let verdict = CachedVerdict {
        encoded: EncodedVerdict([1].into()),
        kind: VerdictKind::Allow(1),
        checked_at: 0,
    };
    for _each_format in 0..2 {
        let snapshot = cache.read(store, keys);
        assert_eq!(cache.look_up(store, &snapshot, &POLICY, 0), Lookup::Miss);
        cache.insert(store, snapshot, &[Entry::new(keys.allow, &verdict, None, &POLICY)], 0);
        let snapshot = cache.read(store, keys);
        assert!(matches!(cache.look_up(store, &snapshot, &POLICY, 0), Lookup::Fresh(_)));
        store.slots.get_mut(&0).unwrap().0[0] += 1;
    }
}
