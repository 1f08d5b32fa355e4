//! Cache keys: 128 bits of a keyed hash, so that a collision cannot be searched for and a key
//! tells nothing of the credential in it.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use siphasher::sip128::SipHasher24;

use super::check::CheckInput;
use crate::http::query::Query;
use crate::http::refusal::Result;
use crate::model::access_control::CheckStyle;
use crate::model::tags::{TagId, TagNames};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(#[serde(with = "postcard::fixint::le")] pub u128);

#[derive(Clone, Copy)]
pub struct Keys {
    /// What an allow is kept under. `cacheBy` makes it the same for many requests.
    pub allow: Key,
    /// What a denial is kept under: all that the check carries.
    pub whole: Key,
    /// If not, a stranger can make a request with the same `allow` key.
    pub has_credential: bool,
}

/// One thing that the key of an allow covers.
#[derive(Clone, Copy)]
pub enum KeyPart {
    Method,
    Authority,
    Header,
    PathAndQuery,
    Rule,
    CacheAs,
    Tag,
    DestinationTag,
    Credential,
    /// The one credential of a `cacheAs` request, wherever it came.
    Token,
    CheckQuery,
    /// It decides whether a bare 200 is an allow.
    AllowAnonymous,
}

pub struct KeyHasher(SipHasher24);

impl Key {
    /// Two independent, evenly spread numbers.
    pub fn halves(self) -> (u64, u64) {
        (self.0 as u64, (self.0 >> 64) as u64)
    }
}

impl KeyHasher {
    /// `secret` is random and the same for all workers. With another configuration or release,
    /// every key is another, so no entry outlives the configuration that wrote it.
    pub fn new(secret: &[u8; 16], configuration: &[u8]) -> Self {
        let release = Self(SipHasher24::new_with_key(secret));
        let key =
            release.hash(&[env!("CARGO_PKG_VERSION").as_bytes(), b"\n", configuration].concat());
        Self(SipHasher24::new_with_key(&key.0.to_le_bytes()))
    }

    /// Shows `observe` each part of the allow's key, with its name and value.
    /// Refuses a request whose credentials the check could not carry faithfully.
    pub fn keys(
        &self,
        input: &CheckInput,
        query: &Query,
        names: &TagNames,
        mut observe: impl FnMut(KeyPart, &str, &[u8]),
    ) -> Result<Keys> {
        let CheckInput { rule, request, tags, .. } = input;
        let mut material = Vec::with_capacity(1024);
        let mut cover = |part: KeyPart, name: &str, value: &[u8]| {
            observe(part, name, value);
            // The lengths keep neighbouring parts from trading bytes.
            let lengths = [name.len(), value.len()].map(|length| (length as u32).to_le_bytes());
            material.push(part as u8);
            material.extend_from_slice(lengths.as_flattened());
            material.extend_from_slice(name.as_bytes());
            material.extend_from_slice(value);
        };
        let has_all = |by: &&[TagId]| by.iter().all(|tag| tags.get(*tag).is_some());
        let cache_by =
            rule.cache_by.as_deref().filter(has_all).filter(|_| request.has_plain_path());
        let cache_as = cache_by.and(rule.cache_as.as_deref());

        if cache_as.is_none() {
            cover(KeyPart::Method, "", request.method.as_bytes());
        }
        cover(KeyPart::Authority, "", input.authority().as_bytes());
        let credentials = credentials(input, query)?;
        let token = cache_as.and_then(|_| only_token(&credentials));
        for (part, name, value) in credentials.iter().filter(|_| token.is_none()) {
            // Unless `cacheBy` narrows the key, the query has the parameters.
            if cache_by.is_some() || matches!(part, KeyPart::Header) {
                cover(*part, name, value);
            }
        }
        token.inspect(|token| cover(KeyPart::Token, "", token));
        if let CheckStyle::ForwardAuth(_) = input.service.style {
            cover(KeyPart::Header, "x-forwarded-proto", request.scheme().as_bytes());
            cover(KeyPart::Header, "x-forwarded-host", request.authority.as_bytes());
        }
        if rule.allow_anonymous {
            cover(KeyPart::AllowAnonymous, "", b"");
        }
        for name in input.context_headers() {
            input.header(name)?.inspect(|value| cover(KeyPart::Header, name, value.as_bytes()));
        }
        match (cache_by, cache_as) {
            (_, Some(name)) => cover(KeyPart::CacheAs, name, b""),
            (Some(_), _) => cover(KeyPart::Rule, &rule.name, b""),
            (None, _) => cover(KeyPart::PathAndQuery, "", request.path_and_query.as_bytes()),
        }
        let listed = cache_by.unwrap_or_default();
        let others = rule.destination_tags.iter().filter(|tag| !listed.contains(tag));
        let listed = listed.iter().map(|tag| (KeyPart::Tag, tag));
        for (part, &tag) in listed.chain(others.map(|tag| (KeyPart::DestinationTag, tag))) {
            tags.get(tag).inspect(|value| cover(part, names.get(tag), value));
        }
        for (name, value) in &rule.check_query {
            cover(KeyPart::CheckQuery, name, &value.verbatim(tags).unwrap_or_default());
        }

        let allow = self.hash(&material);
        // All that narrowing left out. The count tells whether the token came in the header too.
        let (method, path) = (request.method.as_bytes(), request.path_and_query.as_bytes());
        let rest = [&[credentials.len() as u8], method, b" ", path];
        let whole = if cache_by.is_some() { self.extend(allow, &rest) } else { allow };
        Ok(Keys { allow, whole, has_credential: !credentials.is_empty() })
    }

    /// The keys of the same request, once its body is known.
    pub fn with_body(&self, keys: Keys, body: &[u8]) -> Keys {
        let digest = self.0.hash(body).as_bytes();
        let [allow, whole] =
            [keys.allow, keys.whole].map(|key| self.extend(key, &[&[u8::MAX], &digest]));
        Keys { allow, whole, ..keys }
    }

    /// The first byte is no `KeyPart`, which keeps these apart from other keys.
    fn extend(&self, key: Key, more: &[&[u8]]) -> Key {
        let mut material = Vec::with_capacity(128);
        [&[u8::MAX][..], &key.0.to_le_bytes()]
            .iter()
            .chain(more)
            .for_each(|it| material.extend_from_slice(it));
        self.hash(&material)
    }

    fn hash(&self, material: &[u8]) -> Key {
        Key(self.0.hash(material).as_u128())
    }
}

type Credential<'a> = (KeyPart, &'a str, Cow<'a, [u8]>);

fn credentials<'a>(input: &CheckInput<'a>, query: &'a Query) -> Result<Vec<Credential<'a>>> {
    let mut found = Vec::new();
    for name in &input.service.request_headers {
        let value = input.header(name)?.map(|value| match value {
            Cow::Borrowed(value) => value.as_bytes().into(),
            Cow::Owned(value) => value.into_bytes().into(),
        });
        found.extend(value.map(|value| (KeyPart::Header, &**name, value)));
    }
    for name in &input.service.credential_params {
        found.extend(query.value(name)?.map(|value| (KeyPart::Credential, &**name, value.into())));
    }
    Ok(found)
}

/// The token, if every credential is that one, as a parameter or as a Bearer header.
fn only_token<'a>(credentials: &'a [Credential]) -> Option<&'a [u8]> {
    let mut tokens = credentials.iter().map(|(part, name, value)| match part {
        KeyPart::Header if *name == "authorization" => value.strip_prefix(b"Bearer "),
        KeyPart::Header => None,
        _ => Some(&**value),
    });
    tokens.next()?.filter(|first| tokens.all(|other| other == Some(first)))
}
