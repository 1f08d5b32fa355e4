//! What the cache and the log must know about a check's credentials, without keeping them.

use std::borrow::Cow;

use base64_simd::URL_SAFE_NO_PAD;
use percent_encoding::percent_decode;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::check::{Check, CheckInput};
use crate::Millis;
use crate::http::query::split_pair;
use crate::http::word_length;

const MAX_TAILS: usize = 512;

#[derive(Default)]
pub struct Credentials {
    /// The earliest `exp` of any JWT among them, as Unix time.
    pub expires: Option<Millis>,
    /// In order, each as a big-endian number.
    tails: Vec<u128>,
}

impl Credentials {
    /// No signature is verified: a forged `exp` only costs its sender a cache entry.
    pub fn of(input: &CheckInput, check: &Check) -> Self {
        #[derive(Deserialize)]
        struct Claims {
            exp: f64,
        }
        let mut found = Self::default();
        each_word(input, check, |word, follows_dot| {
            // A run of 16 or more token characters is taken for a secret, and known by its last 16.
            if let Some(tail) = word.last_chunk().map(|tail| u128::from_be_bytes(*tail))
                && found.tails.len() < MAX_TAILS
            {
                found.tails.insert(found.tails.partition_point(|other| *other < tail), tail);
            }
            let expires = claims(word, follows_dot).map(|Claims { exp }| (exp * 1000.0) as Millis);
            found.expires = found.expires.into_iter().chain(expires).min();
        });
        found
    }

    /// Whether an answer repeats one, as a redirect to a login page may. Such an answer must
    /// stay out of shared data. With too many secrets to track, any answer might.
    pub fn echoed_in(&self, answer: &[u8]) -> bool {
        let initial = |tail: &u128| (tail >> 120) as u8;
        // Tails that start alike are sought together, so no place in the answer is tried twice.
        let occur = |tails: &[u128]| {
            let starts = memchr::memchr_iter(tails.first().map_or(0, initial), answer);
            let mut runs = starts.filter_map(|at| answer.get(at..)?.first_chunk());
            runs.any(|run| tails.binary_search(&u128::from_be_bytes(*run)).is_ok())
        };
        let mut groups = self.tails.chunk_by(|a, b| initial(a) == initial(b));
        self.tails.len() == MAX_TAILS || groups.any(occur)
    }
}

/// Whether a header of an answer hands out a credential, by its name or because it is a JWT.
pub fn is_issued(name: &str, value: &[u8]) -> bool {
    let is_jwt = value.strip_prefix(b"Bearer ").unwrap_or(value).starts_with(b"eyJ");
    let is_named = name.ends_with("authorization") || name.ends_with("token") || name == "cookie";
    is_jwt || is_named && !value.is_empty()
}

/// The `sub` of the first JWT among the credentials. Anyone can write one.
pub fn unverified_subject(input: &CheckInput, check: &Check) -> Option<String> {
    #[derive(Deserialize)]
    struct Claims {
        sub: String,
    }
    let mut subject = None;
    each_word(input, check, |word, follows_dot| {
        subject = subject.take().or_else(|| claims(word, follows_dot).map(|Claims { sub }| sub));
    });
    subject
}

/// Looks at words rather than syntax, which serves headers, cookies, forms and JSON alike.
fn each_word(input: &CheckInput, check: &Check, mut visit: impl FnMut(&[u8], bool)) {
    let service = input.service;
    let is_listed = |names: &[String], name: &[u8]| names.iter().any(|it| it.as_bytes() == name);
    let headers = check
        .headers
        .iter()
        .filter(|(name, _)| is_listed(&service.request_headers, name.as_bytes()));
    let params = input.request.query().split_terminator('&').map(split_pair);
    let params = params.filter(|(name, _)| is_listed(&service.credential_params, name));
    let texts = headers.map(|(_, value)| &**value).chain(params.map(|(_, value)| value));
    for text in texts.map(str::as_bytes).chain([check.body]) {
        let is_escaped = memchr::memchr(b'%', text).is_some();
        let text = if is_escaped { percent_decode(text).into() } else { Cow::Borrowed(text) };
        let (mut rest, mut follows_dot) = (&*text, false);
        while let Some((word, after)) = rest.split_at_checked(word_length(rest)) {
            visit(word, follows_dot);
            let [separator, after @ ..] = after else { break };
            (rest, follows_dot) = (after, *separator == b'.');
        }
    }
}

/// Reads a word that is a JWT's payload.
fn claims<C: DeserializeOwned>(word: &[u8], follows_dot: bool) -> Option<C> {
    // The base64 of every JSON object starts so.
    if !follows_dot || word.first() != Some(&b'e') {
        return None;
    }
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode_to_vec(word).ok()?).ok()
}
