//! The words of a configuration that end up in headers, paths, metrics and logs.

use super::error::{Result, bad, in_range};
use crate::http::headers::FRAMING;
use crate::http::{is_token, path, word_length};

/// The name of a rule, policy, outbound or tag.
pub fn name(text: &str) -> Result<String> {
    let starts_well = text.bytes().next().is_some_and(|byte| byte.is_ascii_alphanumeric());
    if starts_well && text.len() <= 63 && word_length(text.as_bytes()) == text.len() {
        return Ok(text.into());
    }
    bad(
        text,
        "is not a name",
        "use up to 63 ASCII letters, digits, - and _, a letter or digit first",
    )
}

pub fn unique(text: &str, taken: &mut Vec<String>) -> Result<String> {
    if taken.iter().any(|known| known == text) {
        return bad(text, "is used twice", "give each its own name");
    }
    taken.push(text.into());
    name(text)
}

/// A header to read.
pub fn header(text: &str) -> Result<String> {
    if text.starts_with(':') {
        return bad(text, "is a pseudo header", "name an ordinary header");
    }
    if !is_token(text) {
        return bad(text, "is not a header name", "use letters, digits and -");
    }
    Ok(text.to_ascii_lowercase())
}

/// A header to write, remove or pass on.
pub fn plain_header(text: &str) -> Result<String> {
    let name = header(text)?;
    if FRAMING.contains(&name.as_str()) {
        return bad(
            text,
            "frames or routes the message, which is Envoy's job",
            "name another header",
        );
    }
    Ok(name)
}

/// Text that must be there, and may go into a log line.
pub fn line(text: &str) -> Result<String> {
    if text.is_empty() || text.bytes().any(|byte| byte.is_ascii_control()) {
        return bad(text, "is empty or holds a control character", "write one line of text");
    }
    Ok(text.into())
}

/// A piece of a path, as a client would send it.
pub fn path_text(text: &str) -> Result<()> {
    if text.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'?' | b'#')) {
        return Ok(());
    }
    let hint = "leave out the query, and percent-encode spaces and other characters";
    bad(text, "holds a character that a path cannot", hint)
}

/// A whole path, in the spelling that requests are matched in.
pub fn path(text: &str) -> Result<String> {
    path_text(text)?;
    path::normalize(text).or_else(|refusal| {
        let problem = format!("is not a path that is served ({})", refusal.message);
        bad(text, &problem, "write a plain path such as /api/units")
    })
}

pub fn port(number: u64) -> Result<u16> {
    Ok(in_range(number, 1, u16::MAX.into())? as u16)
}
