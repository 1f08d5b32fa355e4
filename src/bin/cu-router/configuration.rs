//! A plugin's configuration: whether it is cu-router's, what the module makes of it, and its lines.

use base64_simd::STANDARD_NO_PAD;
use cu_router::cli::{self, Loaded, Wiring};

use crate::document::Node;
use crate::finding::{Finding, Place};

pub struct Configuration {
    pub loaded: Result<Loaded, Finding>,
    /// Only for its lines.
    tree: Node,
    /// What comes before a field's name in a finding.
    label: String,
}

impl Configuration {
    /// One that stands alone, or in an EnvoyExtensionPolicy.
    pub fn from_tree(tree: &Node, label: String) -> Self {
        Self { label, ..Self::load(tree.to_json().to_string().as_bytes(), tree.clone()) }
    }

    /// The `configuration` of an Envoy plugin, which must hold JSON as a string or as bytes.
    pub fn from_envoy(plugin: &Node) -> Self {
        match (json_in(plugin), plugin.at("configuration.value")) {
            (Some(json), Some(value)) => {
                let tree = value.embedded().ok().and_then(|all| all.into_iter().next());
                Self::load(&json, tree.unwrap_or_else(|| value.clone()))
            }
            _ => Self::unusable(
                plugin,
                "Envoy hands the module JSON only from a string or from bytes; make `configuration` \
                 a google.protobuf.StringValue whose `value` is JSON, or a BytesValue with its base64",
            ),
        }
    }

    pub fn unusable(plugin: &Node, why: &str) -> Self {
        let loaded = Err(Finding::error(plugin.line, why));
        Self { loaded, tree: plugin.clone(), label: String::new() }
    }

    /// Gives the module's own reader the bytes that the module would get.
    fn load(json: &[u8], tree: Node) -> Self {
        let loaded = cli::load(json).map_err(|it| Finding::error(tree.line_of(&it.path), it));
        Self { loaded, tree, label: String::new() }
    }

    pub fn wiring(&self) -> Option<Wiring<'_>> {
        self.loaded.as_ref().ok().map(Loaded::wiring)
    }

    pub fn is_shadow(&self) -> bool {
        self.wiring().is_some_and(|wiring| wiring.is_shadow)
    }

    /// Its error, or its warnings.
    pub fn findings(&self) -> Vec<Finding> {
        match &self.loaded {
            Err(error) => vec![error.clone()],
            Ok(loaded) => (loaded.warnings().into_iter())
                .map(|warning| Finding::warning(self.tree.line_of(&warning.path), warning))
                .collect(),
        }
    }

    /// A field such as `rules[0].forwardBody`.
    pub fn place(&self, field: &str) -> Place {
        Place { line: self.tree.line_at(field), label: format!("{}{field}", self.label) }
    }
}

fn json_in(plugin: &Node) -> Option<Vec<u8>> {
    let configuration = plugin.get("configuration")?;
    let text = configuration.text_at("value")?;
    if !configuration.has_type("BytesValue") {
        return Some(text.into());
    }
    // Protobuf takes either alphabet, with or without padding.
    let text = text.replace('-', "+").replace('_', "/").replace(['=', '\n', '\r', ' '], "");
    STANDARD_NO_PAD.decode_to_vec(text).ok()
}

/// Whether a Wasm plugin of Envoy's or of a policy's is this filter, by its name, its code or its
/// configuration.
pub fn is_ours(plugin: &Node) -> bool {
    let names = ["name", "root_id", "rootID", "vm_config.vm_id", "vm_config.code", "code"];
    if names.iter().filter_map(|name| plugin.field(name)).any(names_the_filter) {
        return true;
    }
    let Some(json) = json_in(plugin) else {
        let tree = plugin.get("config").or(plugin.at("configuration.value"));
        return tree.is_some_and(|tree| has_our_fields(&tree.to_json()));
    };
    match serde_json::from_slice(&json) {
        Ok(value) => has_our_fields(&value),
        Err(_) => String::from_utf8_lossy(&json).contains("\"accessControl\""),
    }
}

/// Only the last segment counts: a directory or a namespace may be called so too.
fn names_the_filter(node: &Node) -> bool {
    let last = node.text().and_then(|text| text.rsplit('/').next()).unwrap_or_default();
    last.contains("cu-router")
        || last.contains("cu_router")
        || node.children().any(names_the_filter)
}

fn has_our_fields(config: &serde_json::Value) -> bool {
    let has = |pointer| config.pointer(pointer).is_some();
    has("/accessControl/cluster")
        || has("/targets/allow")
        || has("/accessControl") && has("/targets")
}
