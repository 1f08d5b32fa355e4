//! Kubernetes objects, and how Envoy Gateway ties one to another.

use std::collections::HashMap;

use serde_json::Value;

use crate::document::Node;
use crate::finding::Place;

/// The kinds that bear on the filter.
const KINDS: [&str; 9] = [
    "Backend",
    "ClientTrafficPolicy",
    "EnvoyExtensionPolicy",
    "EnvoyPatchPolicy",
    "EnvoyProxy",
    "Gateway",
    "HTTPRoute",
    "HTTPRouteFilter",
    "SecurityPolicy",
];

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

    /// A field such as `spec.wasm[0].failOpen`.
    pub fn place(self, field: &str) -> Place {
        Place { line: self.node.line_at(field), label: format!("{self}: {field}") }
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

/// Places in `Objects::all`, by kind and a name.
type Index = HashMap<(&'static str, String), Vec<usize>>;

#[derive(Default)]
pub struct Objects<'a> {
    all: Vec<(&'static str, &'a Node, Value)>,
    by_name: Index,
    /// Policies by the name of their target, or under "" if they select by label.
    by_target: Index,
}

impl<'a> Objects<'a> {
    pub fn new(documents: &[&'a Node]) -> Self {
        let mut objects = Self::default();
        for node in documents {
            let Some(kind) = KINDS.into_iter().find(|it| node.text_at("kind") == Some(it)) else {
                continue;
            };
            let (value, at) = (node.to_json(), objects.all.len());
            let object = Object { node, value: &value };
            objects.by_name.entry((kind, object.name().into())).or_default().push(at);
            let by_label = items(&object.spec()["targetSelectors"]).map(|_| "");
            for target in object.target_refs().map(|it| text(&it["name"])).chain(by_label) {
                objects.by_target.entry((kind, target.into())).or_default().push(at);
            }
            objects.all.push((kind, node, value));
        }
        objects
    }

    pub fn all(&'a self, kind: &'static str) -> impl Iterator<Item = Object<'a>> {
        let objects = self.all.iter().filter(move |(known, ..)| *known == kind);
        objects.map(|(_, node, value)| Object { node, value })
    }

    /// The object of this kind that a reference in `from` names.
    pub fn resolve(
        &'a self,
        kind: &'static str,
        reference: &Value,
        from: Object,
    ) -> Option<Object<'a>> {
        let namespace = reference["namespace"].as_str().unwrap_or(from.namespace());
        let named = self.by_name.get(&(kind, text(&reference["name"]).into()))?;
        named.iter().map(|at| self.get(*at)).find(|it| it.is_in(namespace))
    }

    /// The policies of a kind that are attached to exactly this section of the target.
    pub fn attached(
        &'a self,
        kind: &'static str,
        target: Object,
        section: &str,
    ) -> Vec<Object<'a>> {
        let listed = [target.name(), ""].map(|name| self.by_target.get(&(kind, name.into())));
        let mut places: Vec<_> = listed.into_iter().flatten().flatten().collect();
        places.sort_unstable();
        places.dedup();
        let policies = places.into_iter().map(|at| self.get(*at));
        policies.filter(|policy| policy.targets(target, section)).collect()
    }

    fn get(&'a self, at: usize) -> Object<'a> {
        let (_, node, value) = &self.all[at];
        Object { node, value }
    }
}
