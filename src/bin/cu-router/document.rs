//! YAML and JSON files, as trees that know their lines.

use std::fmt;

use cu_router::cli::PathStep;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value;
use serde_saphyr::{Spanned, UserMessageFormatter};

use crate::finding::Finding;

#[derive(Clone)]
pub struct Node {
    /// For a field, the line of its key.
    pub line: u64,
    /// Where the value itself starts.
    value_line: u64,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Scalar(Value),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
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

    /// As `at`, in a protobuf message: each snake_case name may be in lowerCamelCase too.
    pub fn field(&self, path: &str) -> Option<&Node> {
        path.split('.').try_fold(self, |node, name| {
            node.fields().find(|(key, _)| is_proto_name(key, name)).map(|(_, child)| child)
        })
    }

    pub fn field_text(&self, path: &str) -> Option<&str> {
        self.field(path)?.text()
    }

    /// A repeated protobuf field, for which Envoy takes a lone item too.
    pub fn repeated(&self, path: &str) -> &[Node] {
        match self.field(path) {
            None | Some(Node { content: Content::Scalar(Value::Null), .. }) => &[],
            Some(Node { content: Content::List(items), .. }) => items,
            Some(lone) => std::slice::from_ref(lone),
        }
    }

    /// Whether a protobuf `bool` is set, which it may be in quotes.
    pub fn flag(&self, path: &str) -> bool {
        self.field(path).map(Node::to_json).is_some_and(|value| value == true || value == "true")
    }

    /// Whether it is a protobuf `Any` of a message with this name, in any package.
    pub fn has_type(&self, message: &str) -> bool {
        let url = self.get("type_url").or(self.get("typeUrl")).or(self.get("@type"));
        url.and_then(Node::text).and_then(|url| url.rsplit('.').next()) == Some(message)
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

    pub fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.fields().map(|(_, child)| child))
    }

    /// The documents in a string, with the lines that they have in the file.
    pub fn embedded(&self) -> Result<Vec<Node>, Finding> {
        // Only a block, which starts below its key, keeps its lines.
        let is_block = self.value_line > self.line;
        let place = |line: u64| self.value_line + if is_block { line.saturating_sub(1) } else { 0 };
        let mut documents = parse(self.text().unwrap_or_default())
            .map_err(|error| Finding { line: place(error.line), ..error })?;
        documents.iter_mut().for_each(|document| document.relocate(&place));
        Ok(documents)
    }

    fn relocate(&mut self, place: &impl Fn(u64) -> u64) {
        (self.line, self.value_line) = (place(self.line), place(self.value_line));
        match &mut self.content {
            Content::Scalar(_) => {}
            Content::List(items) => items.iter_mut().for_each(|item| item.relocate(place)),
            Content::Map(fields) => fields.iter_mut().for_each(|(_, node)| node.relocate(place)),
        }
    }

    /// The line of a field such as `spec.wasm[0].failOpen`.
    pub fn line_at(&self, field: &str) -> u64 {
        let step =
            |it: &str| it.parse().map_or_else(|_| PathStep::Field(it.into()), PathStep::Index);
        let path: Vec<PathStep> =
            field.split(['.', '[', ']']).filter(|it| !it.is_empty()).map(step).collect();
        self.line_of(&path)
    }

    /// The line of what `path` leads to, or of the last thing on the way that exists.
    pub fn line_of(&self, path: &[PathStep]) -> u64 {
        let next = match path.first() {
            Some(PathStep::Field(key)) => self.get(key),
            Some(PathStep::Index(index)) => self.items().get(*index),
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

fn is_proto_name(key: &str, snake_case: &str) -> bool {
    let camel_case = snake_case.split('_').enumerate().flat_map(|(index, word)| {
        let letters = word.bytes().enumerate();
        letters.map(move |(at, it)| if index > 0 && at == 0 { it.to_ascii_uppercase() } else { it })
    });
    key == snake_case || key.len() < snake_case.len() && key.bytes().eq(camel_case)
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
