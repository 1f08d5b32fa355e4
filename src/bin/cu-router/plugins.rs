//! Finds cu-router's configurations in a file: bare, in manifests, or in an Envoy config.

use cu_router::cli::{self, ConfigError, Loaded};

use crate::document::{self, Node};
use crate::finding::Finding;

/// One place where the filter is configured.
pub struct Plugin<'d> {
    /// The plugin's name in the manifest or the Envoy config.
    pub name: &'d str,
    line: u64,
    source: ConfigSource<'d>,
}

enum ConfigSource<'d> {
    Tree(&'d Node),
    /// JSON in a string, as Envoy takes it.
    Text(&'d Node),
    Unusable(&'static str),
}

pub fn find(documents: &[Node]) -> Result<Vec<Plugin<'_>>, Finding> {
    let mut plugins = Vec::new();
    for document in documents {
        let foreign =
            ["kind", "static_resources", "staticResources", "resources", "admin", "configs"];
        let before = plugins.len();
        search(document, &mut plugins);
        if plugins.len() == before && foreign.iter().all(|key| document.get(key).is_none()) {
            plugins.push(Plugin {
                name: "",
                line: document.line,
                source: ConfigSource::Tree(document),
            });
        }
    }
    if plugins.is_empty() {
        let message = "there is no cu-router configuration here; give one with `accessControl` and \
                       `targets`, or an EnvoyExtensionPolicy or Envoy config that holds one";
        return Err(Finding::error(0, message));
    }
    Ok(plugins)
}

fn search<'d>(node: &'d Node, plugins: &mut Vec<Plugin<'d>>) {
    let plugin = |entry: &'d Node, source| Plugin {
        name: entry.text_at("name").unwrap_or_default(),
        line: entry.line,
        source,
    };
    if node.text_at("kind") == Some("EnvoyExtensionPolicy") {
        let entries = node.at("spec.wasm").map_or(&[][..], Node::items);
        for entry in entries.iter().filter(|entry| is_ours(entry)) {
            let missing = ConfigSource::Unusable("the plugin has no `config`; add one");
            plugins.push(plugin(entry, entry.get("config").map_or(missing, ConfigSource::Tree)));
        }
    } else if node.get("vm_config").or(node.get("vmConfig")).is_some() {
        let wrong = "Envoy hands the module JSON only from a string; make `configuration` a \
                     google.protobuf.StringValue whose `value` is JSON";
        let text = node.at("configuration.value").filter(|value| value.text().is_some());
        plugins.extend(
            is_ours(node).then(|| {
                plugin(node, text.map_or(ConfigSource::Unusable(wrong), ConfigSource::Text))
            }),
        );
    } else {
        let children = node.items().iter().chain(node.fields().map(|(_, child)| child));
        children.for_each(|child| search(child, plugins));
    }
}

/// Whether a Wasm plugin's entry is this filter's, by its name, its code or its configuration.
pub fn is_ours(entry: &Node) -> bool {
    let text = entry.to_json().to_string();
    ["cu-router", "cu_router", "accessControl"].iter().any(|sign| text.contains(sign))
}

impl Plugin<'_> {
    /// Gives the module's own reader the bytes that the module would get.
    pub fn load(&self) -> Result<Loaded, Finding> {
        let json = match self.source {
            ConfigSource::Tree(node) => node.to_json().to_string(),
            ConfigSource::Text(node) => node.text().unwrap_or_default().into(),
            ConfigSource::Unusable(why) => return Err(Finding::error(self.line, why)),
        };
        cli::load(json.as_bytes()).map_err(|error| Finding::error(self.line_of(&error), error))
    }

    pub fn line_of(&self, error: &ConfigError) -> u64 {
        match self.source {
            ConfigSource::Tree(node) => node.line_of(&error.path),
            ConfigSource::Text(node) => {
                let inner = document::parse(node.text().unwrap_or_default()).unwrap_or_default();
                node.value_line
                    + inner.first().map_or(0, |json| json.line_of(&error.path).saturating_sub(1))
            }
            ConfigSource::Unusable(_) => self.line,
        }
    }
}
