//! Two searches that every request needs, and that the standard library does a byte at a time.

/// What comes before the first `separator`, and what comes after it.
pub fn cut(text: &str, separator: u8) -> (&str, &str) {
    match memchr::memchr(separator, text.as_bytes()) {
        Some(at) => (text.get(..at).unwrap_or_default(), text.get(at + 1..).unwrap_or_default()),
        None => (text, ""),
    }
}

/// How many of the first bytes are letters, digits, `-` or `_`: the alphabet of base64url, of host
/// labels and of the configuration's names.
pub fn word_length(text: &[u8]) -> usize {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() | (*byte == b'-') | (*byte == b'_');
    // With no branch inside a block, the compiler tests all sixteen bytes at once.
    let whole = |block: &&[u8; 16]| block.iter().fold(true, |all, byte| all & in_word(byte));
    let known = 16 * text.as_chunks().0.iter().take_while(whole).count();
    known + text.iter().skip(known).take_while(|byte| in_word(byte)).count()
}
