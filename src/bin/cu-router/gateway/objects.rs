//! Kubernetes objects, and how Envoy Gateway ties one to another.

use cu_router::cli::Step;
use serde_json::Value;

use crate::document::Node;

#[derive(Clone, Copy)]
pub struct Object<'a> {
    pub node: &'a Node,
    pub value: &'a Value,
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Whether a value is this header's name.
pub fn names(value: &Value, header: &str) -> bool {
    text(value).eq_ignore_ascii_case(header)
}

impl<'a> Object<'a> {
    pub fn kind(self) -> &'a str {
        text(&self.value["kind"])
    }

    pub fn name(self) -> &'a str {
        text(&self.value["metadata"]["name"])
    }

    /// Empty if it is left to `kubectl apply --namespace`.
    pub fn namespace(self) -> &'a str {
        text(&self.value["metadata"]["namespace"])
    }

    pub fn spec(self) -> &'a Value {
        &self.value["spec"]
    }

    /// The line of a field such as `spec.wasm[0].failOpen`.
    pub fn line(self, field: &str) -> u64 {
        let step = |it: &str| it.parse().map_or_else(|_| Step::Field(it.into()), Step::Index);
        let path: Vec<Step> =
            field.split(['.', '[', ']']).filter(|it| !it.is_empty()).map(step).collect();
        self.node.line_of(&path)
    }

    pub fn is(self, other: Object) -> bool {
        std::ptr::eq(self.value, other.value)
    }

    /// A namespace that is not stated could be any.
    pub fn is_in(self, namespace: &str) -> bool {
        self.namespace() == namespace || self.namespace().is_empty() || namespace.is_empty()
    }

    /// A policy's references, in the old form or the new.
    pub fn target_refs(self) -> impl Iterator<Item = &'a Value> {
        items(&self.spec()["targetRefs"]).chain(self.spec().get("targetRef"))
    }

    /// Whether this policy is attached to that section of the target, or with "" to the whole.
    fn targets(self, target: Object, section: &str) -> bool {
        let by_name = |it: &Value| {
            it["kind"] == target.kind()
                && it["name"] == target.name()
                && text(&it["sectionName"]) == section
        };
        let by_label =
            |it: &Value| section.is_empty() && it["kind"] == target.kind() && target.has_labels(it);
        target.is_in(self.namespace())
            && (self.target_refs().any(by_name)
                || items(&self.spec()["targetSelectors"]).any(by_label))
    }

    fn has_labels(self, selector: &Value) -> bool {
        let labels = &self.value["metadata"]["labels"];
        let holds = |expression: &Value| {
            let label = &labels[text(&expression["key"])];
            let listed = items(&expression["values"]).any(|value| value == label);
            match text(&expression["operator"]) {
                "In" => listed,
                "NotIn" => !listed,
                "Exists" => !label.is_null(),
                _ => label.is_null(),
            }
        };
        let mut wanted = selector["matchLabels"].as_object().into_iter().flatten();
        wanted.all(|(key, value)| labels[key] == *value)
            && items(&selector["matchExpressions"]).all(holds)
    }
}

impl std::fmt::Display for Object<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} {}", self.kind(), self.name())
    }
}

pub struct Objects<'a>(Vec<(&'a Node, Value)>);

impl<'a> Objects<'a> {
    /// A document is an object, or a List of them.
    pub fn new(documents: &'a [Node]) -> Self {
        let listed =
            documents.iter().filter_map(|document| document.get("items")).flat_map(Node::items);
        let objects = documents.iter().chain(listed).filter(|node| node.get("spec").is_some());
        Self(objects.map(|node| (node, node.to_json())).collect())
    }

    pub fn all(&'a self, kind: &'static str) -> impl Iterator<Item = Object<'a>> {
        let objects = self.0.iter().map(|(node, value)| Object { node, value });
        objects.filter(move |object| object.kind() == kind)
    }

    /// The object of this kind that a reference in `from` names.
    pub fn resolve(
        &'a self,
        kind: &'static str,
        reference: &Value,
        from: Object,
    ) -> Option<Object<'a>> {
        let namespace = reference["namespace"].as_str().unwrap_or(from.namespace());
        self.all(kind).find(|it| reference["name"] == it.name() && it.is_in(namespace))
    }

    /// The policies of a kind that are attached to exactly this section of the target.
    pub fn attached(
        &'a self,
        kind: &'static str,
        target: Object,
        section: &str,
    ) -> Vec<Object<'a>> {
        self.all(kind).filter(|policy| policy.targets(target, section)).collect()
    }
}
