//! Query parameters, as bytes. A decoder that yields text would give `%FE` and `%FF` one value.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;

use crate::http::refusal::{Refusal, Result};

/// What follows the `?`.
#[derive(Clone, Copy)]
pub struct Query<'a>(pub &'a str);

impl<'a> Query<'a> {
    /// Each `name=value`, as it was sent.
    pub fn pairs(self) -> impl Iterator<Item = &'a str> {
        self.0.split_terminator('&')
    }

    /// The value, still escaped, that every reader would see. An empty one is absent, but it
    /// does conflict with another: to a reader of first values, `a=&a=1` has no `a`.
    pub fn raw(self, name: &str) -> Result<Option<&'a str>> {
        let mut values = self.pairs().filter_map(|pair| value_if_named(pair, name));
        let Some(first) = values.next() else {
            return Ok(None);
        };
        if values.any(|other| decode(other) != decode(first)) {
            return Err(Refusal::conflict("query parameter", name));
        }
        Ok((!first.is_empty()).then_some(first))
    }

    pub fn value(self, name: &str) -> Result<Option<Cow<'a, [u8]>>> {
        Ok(self.raw(name)?.map(decode))
    }
}

/// The pair's value, if its name is `name` in any spelling.
pub fn value_if_named<'a>(pair: &'a str, name: &str) -> Option<&'a str> {
    let (spelling, value) = pair.split_once('=').unwrap_or((pair, ""));
    (*decode(spelling) == *name.as_bytes()).then_some(value)
}

fn decode(raw: &str) -> Cow<'_, [u8]> {
    match raw.contains('+') {
        true => percent_decode_str(&raw.replace('+', " ")).collect(),
        false => percent_decode_str(raw).into(),
    }
}
