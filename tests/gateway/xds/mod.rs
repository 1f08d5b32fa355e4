//! Turns manifests into the listener that Envoy Gateway would make of them, for the
//! features that the chart and Texera use. It follows that project's `internal/xds/translator`.

mod clusters;
mod policies;
mod routes;

use serde_json::{Value, json};
use testbed::LOOPBACK;
use testbed::envoy::socket_address;

use crate::manifests::{Manifests, items, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    V1_6,
    V1_7,
    V1_9,
}

impl Version {
    /// The Envoy that it ships with.
    pub fn envoy(self) -> &'static str {
        match self {
            Self::V1_6 => "1.36.4",
            Self::V1_7 => "1.37.0",
            Self::V1_9 => "1.39.0",
        }
    }
}

/// A protobuf `Any` of an Envoy type.
pub fn typed(name: &str, mut fields: Value) -> Value {
    fields["@type"] = format!("type.googleapis.com/envoy.{name}").into();
    fields
}

pub struct Translation<'a> {
    pub version: Version,
    pub manifests: &'a Manifests,
    /// Stands in for whatever a TLS Backend trusts.
    pub ca_pem: &'a str,
    pub clusters: Vec<Value>,
    /// Each with its place in Envoy Gateway's fixed order.
    pub filters: Vec<(u32, Value)>,
}

impl Translation<'_> {
    /// Adds a filter that only the routes which name it turn on.
    pub fn add_disabled_filter(&mut self, place: u32, name: &str, config: Value) {
        self.add_filter(place, json!({"name": name, "disabled": true, "typed_config": config}));
    }

    pub fn add_filter(&mut self, place: u32, filter: Value) {
        if self.filters.iter().all(|(_, known)| known["name"] != filter["name"]) {
            self.filters.push((place, filter));
        }
    }
}

/// Envoy's configuration for the Gateway's port 80. The first listener there gives its name.
pub fn bootstrap(version: Version, manifests: &Manifests, ca_pem: &str) -> Value {
    let mut translation =
        Translation { version, manifests, ca_pem, clusters: vec![], filters: vec![] };
    let gateway = manifests.all("Gateway").next().expect("a Gateway");
    let listener = &gateway["spec"]["listeners"][0];
    let metadata = &gateway["metadata"];
    let name = [&metadata["namespace"], &metadata["name"], &listener["name"]].map(text).join("/");

    let virtual_hosts: Vec<Value> = items(&gateway["spec"]["listeners"])
        .filter(|listener| listener["port"] == 80)
        .flat_map(|listener| routes::virtual_hosts(&mut translation, gateway, listener))
        .collect();
    let router =
        typed("extensions.filters.http.router.v3.Router", json!({"suppress_envoy_headers": true}));
    translation
        .add_filter(999, json!({"name": "envoy.filters.http.router", "typed_config": router}));
    translation.filters.sort_by_key(|(place, _)| *place);
    let mut filters: Vec<Value> =
        translation.filters.into_iter().map(|(_, filter)| filter).collect();
    apply_patches(manifests, &name, &mut filters, &mut translation.clusters);

    let mut manager = json!({
        "stat_prefix": "http-10080",
        "use_remote_address": true,
        "server_header_transformation": "PASS_THROUGH",
        "normalize_path": true,
        "merge_slashes": true,
        "path_with_escaped_slashes_action": "UNESCAPE_AND_REDIRECT",
        "common_http_protocol_options": {"headers_with_underscores_action": "REJECT_REQUEST"},
        "http_filters": filters,
        "route_config": {"name": name, "ignore_port_in_host_matching": true, "virtual_hosts": virtual_hosts},
    });
    if let Some(policy) = manifests.policy("ClientTrafficPolicy", gateway) {
        apply_client_headers(&policy["spec"]["headers"], &mut manager);
    }
    let manager = typed(
        "extensions.filters.network.http_connection_manager.v3.HttpConnectionManager",
        manager,
    );
    let listener = json!({
        "name": name,
        "address": socket_address(LOOPBACK),
        "per_connection_buffer_limit_bytes": 32768,
        "default_filter_chain": {
            "filters": [{"name": "envoy.filters.network.http_connection_manager", "typed_config": manager}],
        },
    });
    let runtime = json!({"re2.max_program_size.error_level": u32::MAX});
    json!({
        "layered_runtime": {"layers": [{"name": "global_config", "static_layer": runtime}]},
        "static_resources": {"listeners": [listener], "clusters": translation.clusters},
    })
}

fn apply_client_headers(headers: &Value, manager: &mut Value) {
    manager["common_http_protocol_options"]["headers_with_underscores_action"] =
        match text(&headers["withUnderscoresAction"]) {
            "Allow" => "ALLOW",
            "DropHeader" => "DROP_HEADER",
            _ => "REJECT_REQUEST",
        }
        .into();
    let mutations: Vec<Value> = items(&headers["earlyRequestHeaders"]["remove"])
        .map(|name| json!({"remove": name}))
        .collect();
    if !mutations.is_empty() {
        manager["early_header_mutation_extensions"] = json!([{
            "name": "envoy.http.early_header_mutation.header_mutation",
            "typed_config": typed(
                "extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation",
                json!({"mutations": mutations}),
            ),
        }]);
    }
}

/// Knows two forms of patch: adding a field to a cluster, and to the HTTP filter of a given name.
fn apply_patches(
    manifests: &Manifests,
    listener: &str,
    filters: &mut [Value],
    clusters: &mut [Value],
) {
    for patch in
        manifests.all("EnvoyPatchPolicy").flat_map(|policy| items(&policy["spec"]["jsonPatches"]))
    {
        let operation = &patch["operation"];
        let patched =
            match text(&patch["type"]).trim_start_matches("type.googleapis.com/envoy.config.") {
                "cluster.v3.Cluster" => {
                    clusters.iter_mut().find(|cluster| cluster["name"] == patch["name"])
                }
                "listener.v3.Listener" if patch["name"] != listener => continue,
                "listener.v3.Listener" => filters.iter_mut().find(|filter| {
                    operation["jsonPath"]
                        == format!("..http_filters[?(@.name=='{}')]", text(&filter["name"]))
                }),
                other => panic!("no translation for a patch to {other}"),
            };
        assert_eq!(operation["op"], "add");
        let (parent, field) = text(&operation["path"]).rsplit_once('/').expect("a JSON pointer");
        let parent = patched.and_then(|it| it.pointer_mut(parent)).expect("something to patch");
        parent[field] = operation["value"].clone();
    }
}
