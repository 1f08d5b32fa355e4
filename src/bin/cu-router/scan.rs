//! Tells what each document of a file is, and reads them all into one set-up.

use std::path::Path;

use crate::configuration::Configuration;
use crate::document::Node;
use crate::finding::Finding;
use crate::setup::{Plugin, Setup};
use crate::{envoy, gateway, input};

/// Top-level keys that mark a document as Kubernetes's or Envoy's.
const FOREIGN: [&str; 7] =
    ["kind", "static_resources", "dynamic_resources", "resources", "admin", "configs", "@type"];
const OUR_FIELDS: [&str; 7] =
    ["accessControl", "targets", "rules", "outbounds", "policies", "defaults", "block"];
const CHART_VALUES: [&str; 16] = [
    "image",
    "gateway",
    "proxies",
    "route",
    "config",
    "traffic",
    "tls",
    "downloads",
    "texera",
    "extraTargets",
    "clusterDomain",
    "shadow",
    "monitoring",
    "accessControl.host",
    "accessControl.port",
    "accessControl.tls",
];

/// The set-up has at least one plugin.
pub fn scan(file: &Path) -> Result<Setup, Finding> {
    let whole = input::read(file)?;
    let mut documents = Vec::new();
    whole.iter().for_each(|document| unwrap_lists(document, &mut documents));

    let mut setup = Setup::default();
    gateway::read(&documents, &mut setup);
    envoy::read(&documents, &mut setup);
    for map in documents.iter().filter(|it| it.text_at("kind") == Some("ConfigMap")) {
        let files = envoy_files(map)?;
        envoy::read(&files.iter().collect::<Vec<_>>(), &mut setup);
    }

    documents.retain(|it| it.fields().next().is_some());
    documents.retain(|it| FOREIGN.iter().all(|key| it.field(key).is_none()));
    // Beside a plugin, a document with none of our fields is noise, such as Helm's `Pulled:`.
    // Alone, it is a configuration whose fields are misspelt.
    let has_our_field = |it: &&Node| OUR_FIELDS.iter().any(|key| it.get(key).is_some());
    if !setup.plugins.is_empty() || documents.iter().any(has_our_field) {
        documents.retain(has_our_field);
    }
    for document in documents {
        if is_chart_values(document) {
            let message = "these are values for the chart; render them first: \
                           `helm template cu-router CHART -f FILE | cu-router check -`";
            return Err(Finding::error(0, message));
        }
        let configuration = Configuration::from_tree(document, String::new());
        setup.plugins.push(Plugin { name: String::new(), configuration, filter: None });
    }
    if setup.plugins.is_empty() {
        let message = "there is no cu-router configuration here; give one with `accessControl` and \
                       `targets`, or an EnvoyExtensionPolicy or Envoy config that holds one. If it \
                       is in another file, join the two with a `---` line";
        return Err(Finding::error(0, message));
    }
    Ok(setup)
}

/// A JSON array or a Kubernetes List stands for its items.
fn unwrap_lists<'a>(node: &'a Node, documents: &mut Vec<&'a Node>) {
    match node.get("items").unwrap_or(node).items() {
        [] => documents.push(node),
        items => items.iter().for_each(|item| unwrap_lists(item, documents)),
    }
}

/// The files of a ConfigMap, if one of them has a Wasm plugin that may be ours.
fn envoy_files(map: &Node) -> Result<Vec<Node>, Finding> {
    let has_plugin = |file: &Node| {
        let has_any =
            |words: &[&str]| words.iter().any(|it| file.text().unwrap_or("").contains(it));
        has_any(&["vm_config", "vmConfig"])
            && has_any(&["cu-router", "cu_router", "accessControl\"", "BytesValue"])
    };
    let files = || map.get("data").into_iter().flat_map(Node::children);
    let mut documents = Vec::new();
    if files().any(has_plugin) {
        for file in files() {
            match file.embedded() {
                Ok(more) => documents.extend(more),
                Err(error) if has_plugin(file) => return Err(error),
                Err(_) => {}
            }
        }
    }
    Ok(documents)
}

fn is_chart_values(document: &Node) -> bool {
    let has = |key: &&str| document.at(key).is_some();
    CHART_VALUES.iter().any(has) && !["targets", "accessControl.cluster"].iter().any(has)
}
