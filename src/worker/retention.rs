//! Decides whether a new verdict is kept, for how long, and under which key.

use super::checks::InFlight;
use super::context::Context;
use super::metrics::Event;
use crate::cache::entry::Entry;
use crate::cache::{Cache, CachedVerdict, Placement};
use crate::pipeline::verdict::{NewVerdict, VerdictKind};

/// A larger verdict serves its waiters and is not kept.
const MAX_VERDICT: usize = 8192;

pub fn store(cx: &mut Context, cache: &Cache, check: InFlight, new: NewVerdict) -> CachedVerdict {
    let InFlight { snapshot, policy, sent_at, credentials, .. } = check;
    let NewVerdict { encoded, kind, shareable, max_age } = new;
    let (keys, is_denial) = (snapshot.keys, kind == VerdictKind::Denial);
    // An expired token stays denied, and its tab redials for ever: that denial is worth keeping.
    let token_life = credentials.expires.filter(|_| !is_denial).map(|expires| {
        expires.saturating_add(cx.now.saturating_sub(sent_at)).saturating_sub(cx.proxy.unix_time())
    });
    let unfit = encoded.0.len() > MAX_VERDICT || credentials.echoed_in(&encoded.0);
    let max_age = [max_age, token_life, unfit.then_some(0)].into_iter().flatten().min();

    let verdict = CachedVerdict { encoded, kind, checked_at: sent_at };
    let entry = |key, max_age| Entry::new(key, &verdict, max_age, &policy);
    let entries: &[Entry] = match (is_denial, keys.has_credential) {
        (false, _) => &[entry(keys.allow, max_age)],
        // Only the credential's owner can have caused it, so it ends their allow too.
        (true, true) => &[entry(keys.allow, Some(0)), entry(keys.whole, max_age)],
        (true, false) if shareable => &[entry(keys.whole, max_age)],
        (true, false) => return verdict,
    };
    if cache.insert(cx.proxy, snapshot, entries, cx.now) == Placement::Evicted {
        cx.metrics.count(Event::Eviction);
    }
    verdict
}
