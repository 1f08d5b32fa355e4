//! Cache keys: 128 bits of a keyed hash, so that a collision cannot be searched for and a key
//! tells nothing of the credential in it.

use siphasher::sip128::SipHasher24;

use super::check::CheckInput;
use crate::http::refusal::Result;
use crate::model::tags::TagNames;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Key(#[serde(with = "serde_bytes")] pub [u8; 16]);

/// One thing that the cache key covers.
#[derive(Clone, Copy)]
pub enum KeyPart {
    Method,
    Authority,
    Header,
    PathAndQuery,
    Rule,
    Tag,
    Credential,
    CheckQuery,
}

pub struct KeyHasher(SipHasher24);

impl Key {
    /// Two independent, evenly spread numbers.
    pub fn halves(self) -> (u64, u64) {
        let whole = u128::from_le_bytes(self.0);
        (whole as u64, (whole >> 64) as u64)
    }
}

impl KeyHasher {
    /// `secret` is random and the same for all workers. With another configuration or release,
    /// every key is another, so no entry outlives the configuration that wrote it.
    pub fn new(secret: &[u8; 16], configuration: &[u8]) -> Self {
        let release = Self(SipHasher24::new_with_key(secret));
        let key =
            release.hash(&[env!("CARGO_PKG_VERSION").as_bytes(), b"\n", configuration].concat());
        Self(SipHasher24::new_with_key(&key.0))
    }

    /// Shows `observe` each part of the key, with its name and value.
    pub fn key(
        &self,
        input: &CheckInput,
        tag_names: &TagNames,
        mut observe: impl FnMut(KeyPart, &str, &[u8]),
    ) -> Result<Key> {
        let mut material = Vec::with_capacity(1024);
        each_part(input, tag_names, |part, name, value| {
            observe(part, name, value);
            // The lengths keep neighbouring parts from trading bytes.
            let lengths = [name.len(), value.len()].map(|length| (length as u32).to_le_bytes());
            material.push(part as u8);
            material.extend_from_slice(lengths.as_flattened());
            material.extend_from_slice(name.as_bytes());
            material.extend_from_slice(value);
        })?;
        Ok(self.hash(&material))
    }

    /// A key that covers `more` too. The first byte is no `KeyPart`, which keeps these apart.
    pub fn extend(&self, key: Key, more: &[u8]) -> Key {
        self.hash(&[&[u8::MAX][..], &key.0, more].concat())
    }

    fn hash(&self, material: &[u8]) -> Key {
        Key(self.0.hash(material).as_bytes())
    }
}

/// Refuses a request whose credentials the check could not carry faithfully.
fn each_part(
    input: &CheckInput,
    tag_names: &TagNames,
    mut cover: impl FnMut(KeyPart, &str, &[u8]),
) -> Result<()> {
    let CheckInput { service, rule, request, tags } = input;
    cover(KeyPart::Method, "", request.method.as_bytes());
    cover(KeyPart::Authority, "", input.authority().as_bytes());
    for name in input.header_names() {
        if let Some(value) = input.header(name)? {
            cover(KeyPart::Header, name, value.as_bytes());
        }
    }
    let narrow = rule.cache_by.as_ref().filter(|by| by.iter().all(|tag| tags.get(*tag).is_some()));
    for name in &service.credential_params {
        if let (Some(value), Some(_)) = (request.query().raw(name)?, narrow) {
            cover(KeyPart::Credential, name, value.as_bytes());
        }
    }
    match narrow {
        Some(by) => {
            cover(KeyPart::Rule, &rule.name, b"");
            for &tag in by {
                cover(KeyPart::Tag, tag_names.get(tag), tags.get(tag).unwrap_or_default());
            }
        }
        None => cover(KeyPart::PathAndQuery, "", request.path_and_query.as_bytes()),
    }
    for (name, value) in &rule.check_query {
        cover(KeyPart::CheckQuery, name, &value.verbatim(tags).unwrap_or_default());
    }
    Ok(())
}
