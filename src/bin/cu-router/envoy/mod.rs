//! Reads Envoy's own configuration into a set-up.

mod resources;
mod route;

use std::collections::HashMap;

use crate::configuration::Configuration;
use crate::document::Node;
use crate::finding::Place;
use crate::setup::{Cluster, Filter, Guard, Platform, Plugin, Setup};
use resources::{Resources, is_forward_proxy, message, plugins_in};

/// An entry of a filter chain.
struct HttpFilter<'a> {
    node: &'a Node,
    /// Its places in `Setup::plugins`.
    plugins: Vec<usize>,
    guard: Guard,
    is_forward_proxy: bool,
}

/// The filters that a listener's requests, or its upgrades of one type, go through.
struct Chain<'a> {
    filters: Vec<HttpFilter<'a>>,
    upgrade: Option<&'a str>,
    listener: String,
    /// Whether any chain of the listener has cu-router.
    is_ours: bool,
}

struct Reader<'a, 's> {
    resources: &'a Resources<'a>,
    setup: &'s mut Setup,
    /// Listeners share a plugin that comes by ECDS.
    known: HashMap<*const Node, usize>,
}

/// The documents are those of one Envoy.
pub fn read(documents: &[&Node], setup: &mut Setup) {
    let resources = &Resources::new(documents);
    let mut reader = Reader { resources, setup, known: HashMap::new() };
    resources.managers.iter().for_each(|manager| reader.manager(manager));
    for node in &resources.loose_plugins {
        reader.plugin(node);
    }
}

impl<'a> Reader<'a, '_> {
    fn manager(&mut self, manager: &'a Node) {
        let mut lists = vec![(None, self.filters(manager.repeated("http_filters")))];
        for upgrade in manager.repeated("upgrade_configs") {
            let filters = self.filters(upgrade.repeated("filters"));
            lists.extend(
                (!filters.is_empty()).then(|| (upgrade.field_text("upgrade_type"), filters)),
            );
        }
        let is_ours = lists.iter().flat_map(|(_, all)| all).any(|it| !it.plugins.is_empty());
        let by_rds = |name| self.resources.route_configs.get(name).copied();
        let named = manager.field_text("rds.route_config_name");
        let Some(config) = manager.field("route_config").or(named.and_then(by_rds)) else { return };
        let listener = self.setup.routes.len().to_string();
        for (upgrade, filters) in lists {
            let chain = Chain { filters, upgrade, listener: listener.clone(), is_ours };
            route::read_all(config, &chain, self.resources, self.setup);
        }
    }

    fn filters(&mut self, nodes: &'a [Node]) -> Vec<HttpFilter<'a>> {
        let mut filters: Vec<HttpFilter> = Vec::new();
        for node in nodes {
            let filter = self.filter(node);
            let enforces = |at: &usize| !self.setup.plugins[*at].configuration.is_shadow();
            if filter.plugins.iter().any(enforces) {
                self.check_position(node, &filters);
            }
            filters.push(filter);
        }
        filters
    }

    fn filter(&mut self, node: &'a Node) -> HttpFilter<'a> {
        let by_ecds = node.field("config_discovery").is_some();
        let name = node.text_at("name").unwrap_or_default();
        let discovered = self.resources.extensions.get(name).copied().filter(|_| by_ecds);
        let typed = discovered.unwrap_or(node).field("typed_config");
        let plugins = [node].into_iter().chain(discovered).flat_map(plugins_in);
        let guard = match typed {
            Some(it) if it.has_type("ExtAuthz") && message(it).flag("failure_mode_allow") => {
                Guard::FailOpenExtAuthz
            }
            Some(it) if it.has_type("ExtAuthz") => Guard::ExtAuthz,
            None if by_ecds => Guard::Unknown,
            _ => Guard::None,
        };
        HttpFilter {
            node,
            plugins: plugins.map(|plugin| self.plugin(plugin)).collect(),
            guard,
            is_forward_proxy: typed
                .is_some_and(|it| message(it).field("dns_cache_config").is_some())
                || name.contains("dynamic_forward_proxy"),
        }
    }

    fn check_position(&mut self, filter: &Node, before: &[HttpFilter]) {
        let name = filter.text_at("name").unwrap_or_default();
        let place = Place { line: filter.line, label: format!("filter {name}") };
        if before.iter().any(|it| it.is_forward_proxy) {
            self.setup.findings.push(place.error(
                "the forward-proxy filter comes first, so it acts on the target that the client \
                 names; move cu-router before it",
            ));
        }
        if filter.field("typed_config").is_some_and(|it| it.has_type("ExtensionWithMatcher")) {
            self.setup.findings.push(place.warning(
                "a matcher decides whether cu-router runs, and was not checked; a request that \
                 skips it must not reach a forward-proxy route",
            ));
        }
    }

    fn plugin(&mut self, node: &'a Node) -> usize {
        *self.known.entry(node).or_insert_with(|| {
            self.setup.plugins.push(plugin(node, self.resources));
            self.setup.plugins.len() - 1
        })
    }
}

fn plugin(node: &Node, resources: &Resources) -> Plugin {
    let name = node.text_at("name").unwrap_or_default().to_owned();
    let configuration = Configuration::from_envoy(node);
    let cluster = configuration.wiring().map_or(Cluster::Unknown, |wiring| {
        match resources.clusters.get(wiring.cluster) {
            Some(it) if is_forward_proxy(it) => Cluster::ForwardProxy(wiring.cluster.into()),
            Some(_) => Cluster::Sound,
            None if resources.has_all_clusters() => Cluster::Missing,
            None => Cluster::Unknown,
        }
    });
    let filter = Filter {
        platform: Platform::Envoy,
        place: Place { line: node.line, label: format!("plugin {name}").trim_end().into() },
        fail_open: fail_open(node),
        gets_body: Some(node.flag("allow_on_headers_stop_iteration")),
        cluster,
    };
    Plugin { name, configuration, filter: Some(filter) }
}

fn fail_open(plugin: &Node) -> Option<Place> {
    const FAIL_OPEN: u8 = 3;
    let is_open = |policy: &Node| {
        policy.text().is_some_and(|it| it.eq_ignore_ascii_case("FAIL_OPEN"))
            || policy.to_json() == FAIL_OPEN
    };
    let field = match plugin.field("failure_policy") {
        Some(policy) if is_open(policy) => "failure_policy",
        _ => plugin.flag("fail_open").then_some("fail_open")?,
    };
    Some(Place { line: plugin.field(field)?.line, label: field.into() })
}
