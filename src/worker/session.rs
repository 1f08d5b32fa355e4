//! Cookies that the service sets as it allows, which is how it renews a session.

use super::admission::Pool;
use super::context::Context;
use super::stream::Stream;
use crate::http::cookies;
use crate::http::query::Query;
use crate::pipeline::key::KeyHasher;

/// A service that sets a new name each time must not make a stream grow for ever.
const MAX_COOKIES: usize = 64 << 10;

/// The cookies that go to the client whose request made the check.
pub fn for_client(cx: &mut Context, set: &[Vec<u8>]) -> Vec<(&'static str, Vec<u8>)> {
    if set.is_empty() || cx.config.access_control.client_headers.iter().any(|it| it == "set-cookie")
    {
        return set.iter().map(|value| ("set-cookie", value.clone())).collect();
    }
    if cx.config.access_control.carries_cookies() {
        cx.warn_once("dropped-cookie", "an allow set a cookie, which the client did not get; if it renews a session, add set-cookie to accessControl.clientHeaders");
    }
    Vec::new()
}

/// Has the stream's rechecks send the renewed session, as the old one may be spent.
pub fn adopt(
    cx: &mut Context,
    hasher: &KeyHasher,
    bytes: &Pool,
    stream: &mut Stream,
    set: &[Vec<u8>],
) {
    if set.is_empty() || !cx.config.access_control.carries_cookies() {
        return;
    }
    let renewed = cookies::after_setting(&stream.request.headers, set);
    let size = renewed.first("cookie").map_or(0, <[u8]>::len);
    let (..=MAX_COOKIES, Ok(room)) = (size, stream.take(cx.proxy, bytes, size)) else { return };
    stream.renewed_cookies = Some(room);
    let old = std::mem::replace(&mut stream.request.headers, renewed);
    let query = Query::read(stream.request.query(), &cx.config.query_names);
    let input = stream.plan.check_input(cx.config, &stream.request);
    match hasher.keys(&input, &query, &cx.config.tag_names, |_, _, _| {}) {
        Ok(keys) if stream.body.is_empty() => stream.plan.keys = keys,
        Ok(keys) => stream.plan.keys = hasher.with_body(keys, &stream.body),
        // No check could carry it.
        Err(_) => stream.request.headers = old,
    }
}
