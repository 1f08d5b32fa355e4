//! Reads Envoy Gateway manifests into a set-up.

mod callout;
mod lock;
mod objects;
mod route;
mod rule;

use std::collections::HashMap;

use crate::configuration::{Configuration, is_ours};
use crate::document::Node;
use crate::setup::{Cluster, Filter, Platform, Plugin, Setup};
use objects::{Object, Objects, items, text};
use rule::Rule;

/// For each EnvoyExtensionPolicy, its places in `Setup::plugins`.
type PluginsByPolicy = HashMap<*const Node, Vec<usize>>;

pub fn read(documents: &[&Node], setup: &mut Setup) {
    let objects = Objects::new(documents);
    let has_routes = Rule::all(&objects).next().is_some();
    let mut by_policy = PluginsByPolicy::new();
    for policy in objects.all("EnvoyExtensionPolicy") {
        let entries = policy.node.at("spec.wasm").map_or(&[][..], Node::items).iter().enumerate();
        for (index, entry) in entries.filter(|(_, entry)| is_ours(entry)) {
            let is_patched = has_body_patch(policy, index, &objects);
            let gets_body = (is_patched || has_routes).then_some(is_patched);
            by_policy.entry(policy.node).or_default().push(setup.plugins.len());
            setup.plugins.push(plugin(policy, index, entry, gets_body));
        }
    }

    let mut covered: HashMap<usize, Vec<Rule>> = HashMap::new();
    for rule in Rule::all(&objects) {
        for listener in rule.listeners() {
            let route = route::read(rule, listener, &by_policy, &setup.plugins);
            route.plugins.iter().for_each(|at| covered.entry(*at).or_default().push(rule));
            setup.routes.push(route);
        }
    }

    for at in by_policy.into_values().flatten() {
        let Plugin { configuration, filter, .. } = &mut setup.plugins[at];
        let (Some(wiring), Some(filter)) = (configuration.wiring(), filter) else { continue };
        let field = configuration.place("accessControl.cluster");
        let covered = covered.remove(&at).unwrap_or_default();
        filter.cluster =
            callout::find(wiring.cluster, &field, &objects, &covered, &mut setup.findings);
    }
}

fn plugin(policy: Object, index: usize, entry: &Node, gets_body: Option<bool>) -> Plugin {
    let field = format!("spec.wasm[{index}]");
    let configuration = match entry.get("config") {
        Some(config) => Configuration::from_tree(config, format!("{policy}: {field}.config.")),
        None => Configuration::unusable(entry, "the plugin has no `config`; add one"),
    };
    let filter = Filter {
        platform: Platform::Gateway,
        place: policy.place("spec"),
        fail_open: entry.flag("failOpen").then(|| policy.place(&format!("{field}.failOpen"))),
        gets_body,
        cluster: Cluster::Unknown,
    };
    let name = entry.text_at("name").unwrap_or_default().into();
    Plugin { name, configuration, filter: Some(filter) }
}

fn has_body_patch(policy: Object, index: usize, objects: &Objects) -> bool {
    const OPTION: &str = "allow_on_headers_stop_iteration";
    let own_filter = format!("/{}/wasm/{index}", policy.name());
    let mut patches =
        objects.all("EnvoyPatchPolicy").flat_map(|policy| items(&policy.spec()["jsonPatches"]));
    patches.any(|patch| {
        let operation = &patch["operation"];
        let place = [&operation["jsonPath"], &operation["path"]].map(text).concat();
        let sets = (place.ends_with(OPTION) && operation["value"] == true)
            || operation["value"].to_string().contains(&format!("\"{OPTION}\":true"));
        sets && (place.contains(&own_filter) || !place.contains("/wasm/"))
    })
}
