//! Finds Envoy's resources wherever they stand: in a bootstrap, an xDS file or a config dump.

use std::collections::HashMap;

use crate::configuration::is_ours;
use crate::document::Node;

#[derive(Default)]
pub struct Resources<'a> {
    /// HTTP connection managers.
    pub managers: Vec<&'a Node>,
    /// cu-router's plugins outside any of those.
    pub loose_plugins: Vec<&'a Node>,
    pub route_configs: HashMap<&'a str, &'a Node>,
    /// What ECDS serves.
    pub extensions: HashMap<&'a str, &'a Node>,
    pub clusters: HashMap<&'a str, &'a Node>,
    has_bootstrap: bool,
    uses_cds: bool,
    has_cds_clusters: bool,
    has_cluster_dump: bool,
}

impl<'a> Resources<'a> {
    pub fn new(documents: &[&'a Node]) -> Self {
        let mut resources = Self::default();
        let is_schema = |it: &Node| it.text_at("kind") == Some("CustomResourceDefinition");
        documents.iter().filter(|it| !is_schema(it)).for_each(|it| resources.visit(it));
        resources
    }

    /// Whether a cluster that is not among `clusters` does not exist.
    pub fn has_all_clusters(&self) -> bool {
        let by_bootstrap = self.has_bootstrap && (!self.uses_cds || self.has_cds_clusters);
        !self.clusters.is_empty() && (by_bootstrap || self.has_cluster_dump)
    }

    fn visit(&mut self, node: &'a Node) {
        if node.children().next().is_none() {
            return;
        }
        let name = |node: &'a Node| node.text_at("name").unwrap_or_default();
        if node.field("http_filters").is_some() {
            return self.managers.push(node);
        } else if node.field("vm_config").is_some() {
            return self.loose_plugins.extend(plugins_in(node));
        } else if node.field("virtual_hosts").is_some() {
            self.route_configs.insert(name(node), node);
            return;
        } else if node.has_type("Cluster") {
            self.has_cds_clusters = true;
            self.clusters.insert(name(node), node);
            return;
        } else if node.has_type("TypedExtensionConfig") {
            self.extensions.insert(name(node), node);
        }
        let fixed = node.repeated("static_resources.clusters");
        self.clusters.extend(fixed.iter().map(|cluster| (name(cluster), cluster)));
        self.has_bootstrap |=
            ["static_resources", "dynamic_resources"].iter().any(|it| node.field(it).is_some());
        self.uses_cds |= node.field("dynamic_resources.cds_config").is_some();
        self.has_cluster_dump |= node.has_type("ClustersConfigDump");

        // A dump has the bootstrap's listeners twice, and listeners that take no new connection.
        let repeats_bootstrap = node.items().iter().any(|it| it.has_type("ListenersConfigDump"));
        let retired = ["draining_state", "error_state"].map(|state| node.field(state));
        for child in node.children() {
            let is_repeat = repeats_bootstrap && child.has_type("BootstrapConfigDump");
            let is_retired = retired.iter().flatten().any(|state| std::ptr::eq(*state, child));
            if !is_repeat && !is_retired {
                self.visit(child);
            }
        }
    }
}

/// cu-router's plugins in a filter, however it wraps them.
pub fn plugins_in(node: &Node) -> Vec<&Node> {
    match node.field("vm_config") {
        Some(_) => is_ours(node).then_some(node).into_iter().collect(),
        None => node.children().flat_map(plugins_in).collect(),
    }
}

/// A `typed_config`, or the message inside it if it is a TypedStruct.
pub fn message(typed: &Node) -> &Node {
    typed.get("value").filter(|_| typed.field("type_url").is_some()).unwrap_or(typed)
}

/// Whether a cluster connects to wherever a request says.
pub fn is_forward_proxy(cluster: &Node) -> bool {
    let mut names = ["cluster_type.name", "cluster_type.typed_config.@type"].into_iter();
    names.any(|it| cluster.field_text(it).is_some_and(|it| it.contains("dynamic_forward_proxy")))
        || address_header(cluster).is_some()
}

/// The header that an original-destination cluster takes the address from.
pub fn address_header(cluster: &Node) -> Option<&str> {
    let config = cluster.field("original_dst_lb_config").filter(|it| it.flag("use_http_header"))?;
    Some(config.field_text("http_header_name").unwrap_or("x-envoy-original-dst-host"))
}
