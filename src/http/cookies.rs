//! The `Cookie` header, as bytes: one application's cookie need not be text to another.

use super::headers::Headers;

/// HTTP/1.1 clients may send several lines, where Envoy joins those of HTTP/2.
pub fn on_one_line(headers: Headers) -> Headers {
    if headers.values("cookie").nth(1).is_none() {
        return headers;
    }
    with_cookies(&headers, &join(headers.values("cookie").filter(|line| !line.is_empty())))
}

/// The header's value, with only the cookies whose names `wanted` takes.
pub fn select(header: &[u8], wanted: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    join(pairs(header).filter(|pair| wanted(name(pair))))
}

/// The headers as a client would send them after these `Set-Cookie` values.
pub fn after_setting(headers: &Headers, set_cookies: &[Vec<u8>]) -> Headers {
    let set: Vec<_> = set_cookies.iter().filter_map(|line| pairs(line).next()).collect();
    let old = pairs(headers.first("cookie").unwrap_or_default());
    let kept = old.filter(|old| set.iter().all(|new| name(new) != name(old)));
    // A cookie is deleted by setting it empty.
    let new = set.iter().copied().filter(|pair| pair.len() > name(pair).len() + 1);
    with_cookies(headers, &join(kept.chain(new)))
}

fn pairs(header: &[u8]) -> impl Iterator<Item = &[u8]> {
    header.split(|byte| *byte == b';').map(<[u8]>::trim_ascii).filter(|pair| !pair.is_empty())
}

fn name(pair: &[u8]) -> &[u8] {
    pair.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii()
}

fn join<'a>(pairs: impl Iterator<Item = &'a [u8]>) -> Vec<u8> {
    pairs.collect::<Vec<_>>().join(&b"; "[..])
}

fn with_cookies(headers: &Headers, cookies: &[u8]) -> Headers {
    let others = headers.iter().filter(|(name, _)| *name != b"cookie");
    others.chain([(&b"cookie"[..], cookies)]).collect()
}
