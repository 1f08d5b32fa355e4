//! The cache against a plain map.

use std::collections::BTreeMap;

use super::sim::{Shared, wasm_bindgen_test};
use super::{for_seeds, pick};
use crate::Millis;
use crate::cache::entry::Entry;
use crate::cache::{Cache, CachedVerdict, Lookup};
use crate::model::policy::Policy;
use crate::pipeline::key::Key;
use crate::pipeline::verdict::{EncodedVerdict, NewVerdict};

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
    allows: bool,
    expires: Millis,
}

fn expected(known: Option<&Known>, now: Millis) -> Lookup {
    match known
        .filter(|known| now < known.expires)
        .map(|known| (known, now - known.verdict.checked_at))
    {
        Some(
            (known @ Known { allows: true, .. }, ..50)
            | (known @ Known { allows: false, .. }, ..20),
        ) => Lookup::Fresh(known.verdict.clone()),
        Some((known @ Known { allows: true, .. }, ..80)) => {
            Lookup::Stale { allow: known.verdict.clone(), retry_at: 0 }
        }
        _ => Lookup::Miss,
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn the_cache_agrees_with_a_map_and_forgets_only_when_it_is_full() {
    for_seeds(100, |seed, rng| {
        let entries = pick(rng, &[1, 3, 8, 1024]);
        let (cache, store) = (Cache::new(entries), &mut Shared::default());
        let (mut model, mut now) = (BTreeMap::<u8, Known>::new(), 0);
        let mut views = BTreeMap::new();
        for step in 0..500_u32 {
            now += rng.u64(1..4);
            let name = rng.u8(..12);
            let key = Key([name; 16]);
            let snapshot = cache.read(store, key);
            // A check takes a while, so its verdict is written from an older view of the slot.
            let earlier =
                views.insert(name, cache.read(store, key)).unwrap_or(cache.read(store, key));
            match rng.u8(..10) {
                0..3 => {
                    let (allows, max_age) = (rng.bool(), rng.bool().then(|| rng.u64(..100)));
                    let encoded = EncodedVerdict(step.to_le_bytes().into());
                    let verdict = NewVerdict { encoded: encoded.clone(), allows, max_age };
                    cache.insert(store, earlier, Entry::new(key, &verdict, &POLICY, now), now);
                    let expires = max_age.map_or(Millis::MAX, |max_age| now + max_age);
                    model.insert(
                        name,
                        Known {
                            verdict: CachedVerdict { encoded, checked_at: now },
                            allows,
                            expires,
                        },
                    );
                }
                3 => {
                    cache.forget(store, key, now);
                    model.retain(|other, known| *other != name || !known.allows);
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
    let (cache, store, key) = (Cache::new(4), &mut Shared::default(), Key([1; 16]));
    let verdict = NewVerdict { encoded: EncodedVerdict(vec![1]), allows: true, max_age: None };
    for _each_format in 0..2 {
        let snapshot = cache.read(store, key);
        assert_eq!(cache.look_up(store, &snapshot, &POLICY, 0), Lookup::Miss);
        cache.insert(store, snapshot, Entry::new(key, &verdict, &POLICY, 0), 0);
        let snapshot = cache.read(store, key);
        assert!(matches!(cache.look_up(store, &snapshot, &POLICY, 0), Lookup::Fresh(_)));
        store.slots.get_mut(&0).unwrap().0[0] += 1;
    }
}
