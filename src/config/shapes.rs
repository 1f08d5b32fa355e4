//! Shapes of JSON that serde's derives do not read the way users need.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::error::{self, At, at_most};

const MAX_KEYS: usize = 1000;

/// A mapping sorted by key, so that the order in the file cannot matter. A key may not repeat.
#[derive(Hash)]
pub struct Map<T>(pub Vec<(String, T)>);

/// A field that takes more than one type. Its reader says which ones, and so words the error.
#[derive(Hash)]
pub enum AnyValue {
    Text(String),
    Number(u64),
    List(Vec<String>),
    Map(Map<String>),
}

impl<T> Default for Map<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Map<T> {
    pub fn each<U>(
        &self,
        mut compile: impl FnMut(&str, &T) -> error::Result<U>,
    ) -> error::Result<Vec<U>> {
        at_most(self.0.len(), MAX_KEYS)?;
        self.0.iter().map(|(key, value)| compile(key, value).at(key)).collect()
    }
}

/// For a field whose absence means "any": YAML makes it null when its lines are commented out.
pub fn not_null<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    reader: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(reader).map(Some)
}

struct MapVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for MapVisitor<T> {
    type Value = Map<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a mapping")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Map<T>, A::Error> {
        let mut entries: Vec<(String, T)> = Vec::new();
        while let Some((key, value)) = map.next_entry::<String, T>()? {
            match entries.binary_search_by(|(known, _)| known.cmp(&key)) {
                Ok(_) => return Err(Error::custom(format_args!("duplicate key `{key}`"))),
                Err(at) => entries.insert(at, (key, value)),
            }
        }
        Ok(Map(entries))
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Map<T> {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_map(MapVisitor(PhantomData))
    }
}

struct AnyValueVisitor;

impl<'de> Visitor<'de> for AnyValueVisitor {
    type Value = AnyValue;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string, a whole number, a list or a mapping, as the field takes")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<AnyValue, E> {
        Ok(AnyValue::Text(text.into()))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<AnyValue, E> {
        Ok(AnyValue::Number(number))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<AnyValue, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(AnyValue::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<AnyValue, A::Error> {
        MapVisitor(PhantomData).visit_map(map).map(AnyValue::Map)
    }
}

impl<'de> Deserialize<'de> for AnyValue {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(AnyValueVisitor)
    }
}
