//! The routes of an Envoy route configuration, as one filter chain serves them.

use cu_router::cli::PathMatch;

use super::resources::{Resources, address_header, is_forward_proxy, message};
use super::{Chain, HttpFilter};
use crate::document::Node;
use crate::finding::Place;
use crate::setup::{Guard, Hostname, Platform, Route, Setup, TargetSource, Upstream};

/// A route with one of its clusters.
struct Entry<'a> {
    index: usize,
    route: &'a Node,
    host: &'a Node,
    /// The route's action, or one of its weighted clusters.
    choice: &'a Node,
    /// Where settings may stand, the most specific first.
    levels: [&'a Node; 4],
}

pub fn read_all(config: &Node, chain: &Chain, resources: &Resources, setup: &mut Setup) {
    for host in config.repeated("virtual_hosts") {
        if host.get("matcher").is_some() && chain.is_ours {
            let place = Place { line: host.line, label: owner(host) };
            setup.findings.push(place.note("routes in a `matcher` were not checked"));
        }
        for (index, route) in host.repeated("routes").iter().enumerate() {
            let choices = match route.repeated("route.weighted_clusters.clusters") {
                [] => std::slice::from_ref(route.get("route").unwrap_or(route)),
                weighted => weighted,
            };
            for choice in choices {
                let levels = [choice, route, host, config];
                setup
                    .routes
                    .push(Entry { index, route, host, choice, levels }.read(chain, resources));
            }
            if takes_every_request(route) {
                break;
            }
        }
    }
}

impl<'a> Entry<'a> {
    fn read(&self, chain: &Chain, resources: &Resources) -> Route {
        let Self { index, route, host, .. } = *self;
        let own_name = route.text_at("name").map_or(index.to_string(), String::from);
        let name = format!("route {own_name} of {}", owner(host));
        let running = || chain.filters.iter().filter(|filter| self.runs(filter));
        let plugins: Vec<_> = running().flat_map(|it| it.plugins.clone()).collect();
        let unrelated = if chain.is_ours { Guard::None } else { Guard::Unrelated };
        let domains = || host.repeated("domains").iter().filter_map(Node::text);
        let named = domains().next().filter(|_| domains().all(|domain| domain != "*"));
        let cluster = self.cluster_name().and_then(|it| resources.clusters.get(it)).copied();
        let has_tls = |it: &Node| {
            it.field("transport_socket").or(it.field("transport_socket_matches")).is_some()
        };
        let upstream = self.upstream(chain, cluster, resources);
        Route {
            platform: Platform::Envoy,
            place: Place { line: route.line, label: name.clone() },
            name,
            owner: owner(host),
            listener: chain.listener.clone(),
            hostname: named.map_or(Hostname::Any, |name| Hostname::Named(name.into())),
            paths: vec![route.get("match").map_or(PathMatch::ANY, path)],
            required_headers: route.repeated("match.headers").iter().filter_map(header).collect(),
            conditions: route.get("match").map(conditions).unwrap_or_default(),
            gap: chain.upgrade.filter(|_| plugins.is_empty()).map(|upgrade| {
                format!("the `filters` of the {upgrade} upgrade replace the chain that has cu-router; remove that list")
            }),
            plugins,
            other_guard: running().map(|filter| filter.guard).fold(unrelated, Guard::max),
            missing_lock: None,
            upstream,
            target: self.target(chain, cluster),
            tls: cluster.map(has_tls),
            absent: (upstream == Upstream::Unknown).then(|| {
                self.cluster_name().map_or("its cluster".into(), |name| format!("cluster {name}"))
            }),
        }
    }

    fn cluster_name(&self) -> Option<&'a str> {
        let is_weighted = self.route.field("route.weighted_clusters").is_some();
        self.choice.text_at(if is_weighted { "name" } else { "cluster" })
    }

    fn setting(&self, filter: &HttpFilter) -> Option<&'a Node> {
        let name = filter.node.text_at("name")?;
        self.levels.iter().find_map(|level| level.field("typed_per_filter_config")?.get(name))
    }

    /// Any setting for a filter turns it on, unless it says otherwise.
    fn runs(&self, filter: &HttpFilter) -> bool {
        match self.setting(filter).map(message) {
            Some(setting) => !setting.flag("disabled") && !setting.flag("config.disabled"),
            None => !filter.node.flag("disabled"),
        }
    }

    /// A host rewrite that the forward-proxy filter does for this route.
    fn rewrite_by_filter(&self, chain: &Chain, field: &str) -> Option<&'a str> {
        let mut filters = chain.filters.iter().filter(|it| it.is_forward_proxy && self.runs(it));
        filters.find_map(|filter| {
            let setting = message(self.setting(filter)?);
            setting.get("config").unwrap_or(setting).field_text(field)
        })
    }

    fn upstream(&self, chain: &Chain, cluster: Option<&Node>, resources: &Resources) -> Upstream {
        const LITERAL: &str = "host_rewrite_literal";
        let Some(action) = self.route.get("route") else {
            let status = self.route.field("direct_response.status").map(Node::to_json);
            return Upstream::Answer(status.and_then(|it| it.as_u64()).map_or(301, |it| it as u16));
        };
        let fixed_host = (self.choice.field_text(LITERAL).or(action.field_text(LITERAL)))
            .or(self.rewrite_by_filter(chain, LITERAL));
        let may_name_a_proxy = self.choice.field("cluster_header").is_some()
            && resources.clusters.values().any(|it| is_forward_proxy(it));
        match cluster {
            Some(it) if address_header(it).is_some() => Upstream::ForwardProxy,
            Some(it) if is_forward_proxy(it) => Upstream::forward_proxy(fixed_host),
            Some(_) => Upstream::Backend,
            None if may_name_a_proxy => Upstream::forward_proxy(fixed_host),
            None => Upstream::Unknown,
        }
    }

    fn target(&self, chain: &Chain, cluster: Option<&Node>) -> TargetSource {
        let by_route = self.route.field_text("route.host_rewrite_header");
        // These two read their header before the route removes any.
        let early = cluster.and_then(address_header);
        match early
            .or(self.rewrite_by_filter(chain, "host_rewrite_header").filter(|_| by_route.is_none()))
        {
            Some(header) => TargetSource::Header(header.into()),
            None => {
                let lists =
                    self.levels.iter().flat_map(|it| it.repeated("request_headers_to_remove"));
                TargetSource::new(by_route, lists.filter_map(Node::text))
            }
        }
    }
}

fn owner(host: &Node) -> String {
    format!("virtual host {}", host.text_at("name").unwrap_or_default())
}

fn takes_every_request(route: &Node) -> bool {
    route.get("match").is_some_and(|it| {
        it.fields().count() == 1 && matches!(it.text_at("prefix"), Some("" | "/"))
    })
}

fn path(matcher: &Node) -> PathMatch {
    let text = |field| matcher.field_text(field).map(String::from);
    let ignores_case = matcher.field("case_sensitive").is_some() && !matcher.flag("case_sensitive");
    (text("path").map(PathMatch::Exact))
        .or(text("path_separated_prefix").map(PathMatch::Segments))
        .or(text("prefix").map(PathMatch::Prefix))
        .or(matcher.field_text("safe_regex.regex").map(PathMatch::from_regex))
        .filter(|_| !ignores_case)
        .unwrap_or(PathMatch::ANY)
}

fn conditions(matcher: &Node) -> Vec<(String, String)> {
    let is_path = |name: &str| ["path", "prefix", "safe"].iter().any(|it| name.starts_with(it));
    let fields = matcher.fields().filter(|(name, _)| !is_path(name) && *name != "headers");
    let headers = matcher.repeated("headers").iter();
    let headers = headers.map(|header| (header.text_at("name").unwrap_or_default(), header));
    fields
        .chain(headers)
        .map(|(name, it)| (name.to_lowercase(), it.to_json().to_string()))
        .collect()
}

/// `None` for a header match that a request can meet without the header.
fn header(matcher: &Node) -> Option<(String, Option<String>)> {
    let wants_absence = matcher.field("present_match").is_some() && !matcher.flag("present_match");
    if wants_absence
        || matcher.flag("invert_match")
        || matcher.flag("treat_missing_header_as_empty")
    {
        return None;
    }
    let exact = matcher.field_text("string_match.exact").or(matcher.field_text("exact_match"));
    Some((matcher.text_at("name")?.into(), exact.map(String::from)))
}
