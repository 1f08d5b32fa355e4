//! One spelling for each path.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::http::refusal::{Reason, Refusal, Result};

/// All but RFC 3986's unreserved characters.
pub const RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// Unescapes unreserved characters and writes the other escapes in upper case.
/// Refuses a path that a server behind the filter might resolve to another one.
pub fn normalize(path: &str) -> Result<String> {
    if !path.starts_with('/') {
        return Err(ambiguous("The path does not start with a slash."));
    }
    if memchr::memchr3(b'%', b'.', b'\\', path.as_bytes()).is_none() {
        return Ok(path.into());
    }
    path.split('/').try_for_each(check_segment)?;

    let mut pieces = path.split('%');
    let mut normal = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (byte, rest) = piece
            .split_at_checked(2)
            .filter(|(hex, _)| !hex.starts_with('+'))
            .and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)))
            .ok_or_else(|| ambiguous("The path has a percent sign that starts no escape."))?;
        normal.extend(percent_encode(&[byte], RESERVED));
        normal.push_str(rest);
    }
    Ok(normal)
}

fn check_segment(segment: &str) -> Result<()> {
    let segment = Cow::from(percent_decode_str(segment));
    if memchr::memchr2(b'/', b'\\', &segment).is_some() {
        return Err(ambiguous("The path has an escaped slash or a backslash."));
    }
    // Servlet containers drop `;parameters` before they resolve dots.
    match segment.split(|byte| *byte == b';').next() {
        Some(b"." | b"..") => Err(ambiguous("The path has a dot segment.")),
        _ => Ok(()),
    }
}

fn ambiguous(message: &'static str) -> Refusal {
    Reason::AmbiguousRequest.because(message)
}
