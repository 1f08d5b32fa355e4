//! Decides whether a new verdict is kept, for how long, and under which key.

use super::checks::InFlight;
use super::context::Context;
use super::metrics::Event;
use crate::Millis;
use crate::cache::entry::Entry;
use crate::cache::{Cache, CachedVerdict, Placement};
use crate::pipeline::verdict::{NewVerdict, NotKept, VerdictKind};

/// A larger verdict serves its waiters and is not kept.
const MAX_VERDICT: usize = 8192;

/// Unix time. It is read once a second, and counted on from there, as each call into Envoy is dear.
#[derive(Default)]
pub struct WallClock(Option<(Millis, Millis)>);

impl WallClock {
    fn now(&mut self, cx: &mut Context) -> Millis {
        self.0.take_if(|(read_at, _)| cx.now >= *read_at + 1000);
        let (read_at, unix) = *self.0.get_or_insert_with(|| (cx.now, cx.proxy.unix_time()));
        unix + cx.now.saturating_sub(read_at)
    }
}

pub fn store(
    cx: &mut Context,
    cache: &Cache,
    clock: &mut WallClock,
    check: InFlight,
    new: NewVerdict,
) -> CachedVerdict {
    let InFlight { snapshot, policy, sent_at, credentials, recheck, .. } = check;
    let (keys, is_denial) = (snapshot.keys, new.kind == VerdictKind::Denial);
    // An expired token stays denied, and its tab redials for ever: that denial is worth keeping.
    let token_life = credentials.expires.filter(|_| !is_denial).map(|expires| {
        expires.saturating_add(cx.now.saturating_sub(sent_at)).saturating_sub(clock.now(cx))
    });
    let not_kept = new.unfit.or_else(|| match () {
        // Kept, it would hide from the client's own requests that the session needs renewing.
        () if recheck.is_some()
            && !new.cookies.is_empty()
            && cx.config.access_control.carries_cookies() =>
        {
            Some(NotKept::CookieLost)
        }
        () if new.max_age == Some(0) => Some(NotKept::CacheControl),
        () if token_life == Some(0) => Some(NotKept::TokenExpired),
        () if new.encoded.0.len() > MAX_VERDICT => Some(NotKept::TooLarge),
        () => credentials.echoed_in(&new.encoded.0).then_some(NotKept::HoldsCredential),
    });
    let max_age = [new.max_age, token_life, not_kept.map(|_| 0)].into_iter().flatten().min();

    let verdict = CachedVerdict { encoded: new.encoded, kind: new.kind, checked_at: sent_at };
    let entry = |key, max_age| Entry::new(key, &verdict, max_age, &policy);
    let insert = |entries: &[Entry]| cache.insert(cx.proxy, snapshot, entries, cx.now);
    let placement = match (is_denial, keys.has_credential) {
        (false, _) => insert(&[entry(keys.allow, max_age)]),
        // Only the credential's owner can have caused it, so it ends their allow too.
        (true, true) => insert(&[entry(keys.allow, Some(0)), entry(keys.whole, max_age)]),
        (true, false) if not_kept == Some(NotKept::UnreadableCheck) => Placement::NoRoom,
        (true, false) => insert(&[entry(keys.whole, max_age)]),
    };
    match (not_kept, placement) {
        (Some(cause @ NotKept::CookieLost), _) => report(cx, cause),
        _ if policy.life(!is_denial) == 0 => report(cx, NotKept::Policy),
        (Some(cause), _) => report(cx, cause),
        (None, Placement::NoRoom) => report(cx, NotKept::CacheFull),
        (None, Placement::Evicted) => cx.metrics.count(Event::Eviction),
        (None, Placement::Stored) => {}
    }
    verdict
}

/// A cache that does nothing must be visible.
fn report(cx: &mut Context, cause: NotKept) {
    cx.metrics.count(Event::NotKept(cause));
    let why = match cause {
        // The operator asked for that.
        NotKept::Policy => return,
        NotKept::CacheControl => {
            "its Cache-Control forbids it; set accessControl.ignoreCacheControl to keep it anyway"
        }
        NotKept::TokenExpired => {
            "the check carried a JWT that has expired; if it is another application's cookie, list your own in accessControl.cookies"
        }
        NotKept::HoldsCredential => {
            "it holds a token that the service issued, or a part of the caller's credential; if that part is no secret, move its header from accessControl.requestHeaders to contextHeaders"
        }
        NotKept::TooLarge => "it is over 8 KiB",
        NotKept::SetsCookie => "it is a denial that sets a cookie, as the start of a login does",
        NotKept::CookieLost => {
            "it renews a session's cookie, which a recheck cannot deliver to the client; if the service rotates refresh tokens, give it a server-side session store"
        }
        NotKept::UnreadableCheck => "the service could not read the check (400, 413, 414 or 431)",
        NotKept::NoIdentity => {
            "it names neither a caller nor a target; see accessControl.identityHeaders, or set the rule's allowAnonymous"
        }
        NotKept::CacheFull => {
            "its place in the cache holds verdicts that are worth more; if that is frequent, raise cache.entries"
        }
    };
    if cx.warnings.admit_once(cause.code()) {
        cx.proxy.warn(&format!("a verdict was not cached ({}): {why}", cause.code()));
    }
}
