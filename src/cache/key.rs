//! Cache keys: 128 bits of a keyed hash, so that a collision cannot be searched for and a key
//! tells nothing of the credential in it.

use siphasher::sip128::SipHasher24;

use crate::check::Question;
use crate::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(pub [u8; 16]);

pub struct KeyMaker(SipHasher24);

impl Key {
    /// Two independent, evenly spread numbers.
    pub fn halves(self) -> (u64, u64) {
        let whole = u128::from_le_bytes(self.0);
        (whole as u64, (whole >> 64) as u64)
    }
}

impl KeyMaker {
    /// `secret` is random and the same for all workers. With another configuration or release,
    /// every key is another, so no entry outlives the configuration that wrote it.
    pub fn new(secret: &[u8; 16], configuration: &[u8]) -> Self {
        let release = Self(SipHasher24::new_with_key(secret));
        let key =
            release.hash(&[env!("CARGO_PKG_VERSION").as_bytes(), b"\n", configuration].concat());
        Self(SipHasher24::new_with_key(&key.0))
    }

    pub fn key(&self, question: &Question) -> Result<Key, Refusal> {
        let mut material = Vec::with_capacity(1024);
        question.cover(|part, name, value| {
            // The lengths keep neighbouring parts from trading bytes.
            let lengths = [name.len(), value.len()].map(|length| (length as u32).to_le_bytes());
            material.push(part as u8);
            material.extend_from_slice(lengths.as_flattened());
            material.extend_from_slice(name.as_bytes());
            material.extend_from_slice(value);
        })?;
        Ok(self.hash(&material))
    }

    /// A key that covers `more` too. The first byte is no `Covered`, which keeps these apart.
    pub fn extend(&self, key: Key, more: &[u8]) -> Key {
        self.hash(&[&[u8::MAX][..], &key.0, more].concat())
    }

    fn hash(&self, material: &[u8]) -> Key {
        Key(self.0.hash(material).as_bytes())
    }
}
