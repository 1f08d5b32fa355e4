//! What the cache must know about a check's credentials, without keeping them.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use percent_encoding::percent_decode;

use super::check::{Check, CheckInput};
use crate::Millis;
use crate::http::is_word_byte;
use crate::http::query::split_pair;

/// A run of token characters this long is taken for a secret, and known by this many last bytes.
const TAIL: usize = 16;
const MAX_TAILS: usize = 64;

#[derive(Default)]
pub struct Credentials {
    /// The earliest `exp` of any JWT among them, as Unix time.
    pub expires: Option<Millis>,
    tails: Vec<[u8; TAIL]>,
}

impl Credentials {
    pub fn of(input: &CheckInput, check: &Check) -> Self {
        let mut found = Self::default();
        let listed = &input.service.request_headers;
        for (_, value) in check.headers.iter().filter(|(name, _)| listed.iter().any(|n| n == name))
        {
            found.scan(value.as_bytes());
        }
        for (name, value) in input.request.query().split_terminator('&').map(split_pair) {
            if input.service.credential_params.iter().any(|known| *known.as_bytes() == *name) {
                found.scan(value.as_bytes());
            }
        }
        found.scan(check.body);
        found
    }

    /// Whether an answer repeats one, as a redirect to a login page may. Such an answer must
    /// stay out of shared data. With too many secrets to track, any answer might.
    pub fn echoed_in(&self, answer: &[u8]) -> bool {
        let occurs = |tail @ [first, ..]: &[u8; TAIL]| {
            let mut starts = memchr::memchr_iter(*first, answer);
            starts.any(|at| answer.get(at..).and_then(<[u8]>::first_chunk) == Some(tail))
        };
        self.tails.len() == MAX_TAILS || self.tails.iter().any(occurs)
    }

    /// Looks at words rather than syntax, which serves headers, cookies, forms and JSON alike.
    /// No signature is verified: a forged `exp` only costs its sender a cache entry.
    fn scan(&mut self, text: &[u8]) {
        let text = Cow::from(percent_decode(text));
        for dotted in text.split(|byte| !is_word_byte(byte) && *byte != b'.') {
            for (index, word) in dotted.split(|byte| *byte == b'.').enumerate() {
                if self.tails.len() < MAX_TAILS {
                    self.tails.extend(word.last_chunk());
                }
                if index > 0 {
                    self.expires = self.expires.into_iter().chain(expiry(word)).min();
                }
            }
        }
    }
}

/// The `exp` of a word that is a JWT's payload.
fn expiry(word: &[u8]) -> Option<Millis> {
    #[derive(serde::Deserialize)]
    struct Claims {
        exp: f64,
    }
    // The base64 of every JSON object starts so.
    if word.first() != Some(&b'e') {
        return None;
    }
    let claims: Claims = serde_json::from_slice(&URL_SAFE_NO_PAD.decode(word).ok()?).ok()?;
    Some((claims.exp * 1000.0) as Millis)
}
