//! YAML and JSON files, as trees that know their lines.

use std::fmt;
use std::io::Read;
use std::path::Path;

use cu_router::cli::Step;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::finding::Finding;

/// Room for a whole chart's output, its CRDs included.
const MAX_FILE: u64 = 64 << 20;

pub struct Node {
    /// For a field, the line of its key.
    pub line: u64,
    /// Where the value itself starts.
    pub value_line: u64,
    content: Content,
}

enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

/// The documents of a file, or of standard input for `-`.
pub fn read(file: &Path) -> Result<Vec<Node>, Finding> {
    let unreadable = |error| Finding::error(0, format!("cannot read it: {error}"));
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(file).map_err(unreadable)?),
    };
    let mut bytes = Vec::new();
    source.take(MAX_FILE + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > MAX_FILE {
        return Err(Finding::error(0, "the file is over 64 MiB; check the part with the filter"));
    }
    let Ok(text) = str::from_utf8(&bytes) else {
        return Err(Finding::error(0, "the file is not UTF-8; save it as UTF-8"));
    };
    let text = text.trim_start_matches('\u{feff}');
    // YAML would take some of what Envoy hands to the module as it is, and the module rejects.
    if file.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
        && let Err(error) = serde_json::from_str::<IgnoredAny>(text)
    {
        let hint = "write JSON with no comments or trailing commas, or name the file .yaml";
        return Err(Finding::error(
            error.line() as u64,
            format!("this is not JSON: {error}; {hint}"),
        ));
    }
    parse(text)
}

pub fn parse(text: &str) -> Result<Vec<Node>, Finding> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_nodes: 10_000_000,
            max_events: 20_000_000,
            max_documents: 100_000,
            // A thousand rules may share one anchor.
            enforce_alias_anchor_ratio: false,
        },
        with_snippet: false,
    };
    serde_saphyr::from_str_multiple_with_options(text, options).map_err(|error| {
        let message = error.render_with_formatter(&UserMessageFormatter);
        Finding::error(
            error.location().map_or(0, |at| at.line()),
            format!("this is not valid YAML: {message}"),
        )
    })
}

impl Node {
    pub fn get(&self, key: &str) -> Option<&Node> {
        self.fields().find(|(known, _)| *known == key).map(|(_, node)| node)
    }

    /// Follows a path of keys, such as `spec.wasm`.
    pub fn at(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, Node::get)
    }

    pub fn text_at(&self, path: &str) -> Option<&str> {
        self.at(path)?.text()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.content {
            Content::Scalar(value) => value.as_str(),
            _ => None,
        }
    }

    /// The items of a list; nothing else has any.
    pub fn items(&self) -> &[Node] {
        match &self.content {
            Content::List(items) => items,
            _ => &[],
        }
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &Node)> {
        let fields = match &self.content {
            Content::Map(fields) => fields.as_slice(),
            _ => &[],
        };
        fields.iter().map(|(key, node)| (key.as_str(), node))
    }

    /// The line of what `path` leads to, or of the last thing on the way that exists.
    pub fn line_of(&self, path: &[Step]) -> u64 {
        let next = match path.first() {
            Some(Step::Field(key)) => self.get(key),
            Some(Step::Index(index)) => self.items().get(*index),
            None => None,
        };
        next.map_or(self.line, |next| next.line_of(&path[1..]))
    }

    pub fn to_json(&self) -> Value {
        match &self.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => items.iter().map(Node::to_json).collect(),
            Content::Map(_) => self.fields().map(|(key, node)| (key, node.to_json())).collect(),
        }
    }
}

impl<'de> Deserialize<'de> for Node {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        let Spanned { value: content, referenced, .. } = Spanned::deserialize(reader)?;
        Ok(Self { line: referenced.line(), value_line: referenced.line(), content })
    }
}

impl<'de> Deserialize<'de> for Content {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        reader.deserialize_any(ContentVisitor)
    }
}

struct ContentVisitor;

macro_rules! scalars {
    ($($visit:ident($type:ty)),*) => {$(
        fn $visit<E>(self, value: $type) -> Result<Content, E> {
            Ok(Content::Scalar(value.into()))
        }
    )*};
}

impl<'de> Visitor<'de> for ContentVisitor {
    type Value = Content;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    scalars!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));

    fn visit_unit<E>(self) -> Result<Content, E> {
        Ok(Content::Scalar(Value::Null))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Content, A::Error> {
        Vec::deserialize(SeqAccessDeserializer::new(list)).map(Content::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Content, A::Error> {
        let mut fields = Vec::new();
        while let Some((key, node)) = map.next_entry::<Spanned<String>, Node>()? {
            fields.push((key.value, Node { line: key.referenced.line(), ..node }));
        }
        Ok(Content::Map(fields))
    }
}
