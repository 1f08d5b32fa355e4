//! HTTP messages and addresses. Nothing here knows the configuration.

pub mod headers;
pub mod path;
pub mod query;
pub mod refusal;
pub mod request;
pub mod target;

/// The alphabet of base64url, of host labels and of the configuration's names.
pub fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_')
}
