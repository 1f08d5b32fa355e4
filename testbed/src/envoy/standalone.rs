//! `envoy/standalone.yaml`, fitted to a test.

use std::net::SocketAddr;

use serde_json::{Value, json};

use crate::{Authority, module, yaml};

/// A bootstrap with the shape of `envoy/standalone.yaml`, and the way to each of its parts.
#[derive(Clone, Debug)]
pub struct Standalone(pub Value);

impl Standalone {
    /// The shipped file on a free loopback port, with the built module and the service's address.
    /// It trusts no TLS unit until [`Self::trust`].
    pub fn shipped(service: SocketAddr) -> Self {
        Self(yaml("envoy/standalone.yaml")).fitted(service)
    }

    /// What [`Self::shipped`] does to the file, for an edited copy of it.
    pub fn fitted(self, service: SocketAddr) -> Self {
        let mut this = self;
        this.listener()["address"]["socket_address"]["port_value"] = json!(0);
        this.plugin()["vm_config"]["code"]["local"]["filename"] = json!(module());
        let endpoints = &mut this.cluster("access-control")["load_assignment"]["endpoints"];
        endpoints[0]["lb_endpoints"][0]["endpoint"]["address"] = socket_address(service);
        this.trust(&Authority::generate());
        if cfg!(not(target_os = "linux")) {
            this.clusters().iter_mut().for_each(|c| c["upstream_bind_config"] = Value::Null);
        }
        this
    }

    /// [`Self::shipped`] with this plugin configuration, and open to units on loopback.
    pub fn new(service: SocketAddr, configuration: Value) -> Self {
        let mut this = Self::shipped(service);
        this.configure(&configuration);
        this.let_names_reach_loopback();
        this
    }

    /// Takes loopback out of the ranges that a name may not resolve to. The others stay.
    pub fn let_names_reach_loopback(&mut self) {
        let guard = &mut self.filter("resolved-address-guard")["typed_config"]["rules"];
        list(&mut guard["policies"]["local-address"]["permissions"])
            .retain(|range| !range["matcher"]["name"].to_string().contains("loopback"));
    }

    pub fn trust(&mut self, authority: &Authority) {
        for cluster in ["units-tls", "units-grpc-tls"] {
            let tls = &mut self.cluster(cluster)["transport_socket"]["typed_config"];
            tls["common_tls_context"]["validation_context"]["trusted_ca"] =
                json!({"inline_string": authority.pem()});
        }
    }

    pub fn listener(&mut self) -> &mut Value {
        &mut self.0["static_resources"]["listeners"][0]
    }

    /// The HTTP connection manager.
    pub fn manager(&mut self) -> &mut Value {
        &mut self.listener()["filter_chains"][0]["filters"][0]["typed_config"]
    }

    pub fn virtual_hosts(&mut self) -> &mut Vec<Value> {
        list(&mut self.manager()["route_config"]["virtual_hosts"])
    }

    pub fn route(&mut self, name: &str) -> &mut Value {
        named(list(&mut self.virtual_hosts()[0]["routes"]), name)
    }

    pub fn filters(&mut self) -> &mut Vec<Value> {
        list(&mut self.manager()["http_filters"])
    }

    pub fn filter(&mut self, name: &str) -> &mut Value {
        named(self.filters(), name)
    }

    /// Leaves cu-router and the router alone in the chain, as Envoy Gateway has it: the cluster
    /// resolves names by itself, and no filter looks at what they resolve to.
    pub fn without_resolving_filters(&mut self) {
        let kept = ["cu-router", "envoy.filters.http.router"];
        self.filters().retain(|filter| kept.iter().any(|name| filter["name"] == *name));
    }

    /// Envoy's settings for the plugin.
    pub fn plugin(&mut self) -> &mut Value {
        &mut self.filter("cu-router")["typed_config"]["config"]
    }

    /// cu-router's own configuration.
    pub fn configuration(&mut self) -> Value {
        let text = self.plugin()["configuration"]["value"].as_str();
        serde_json::from_str(text.expect("a string")).expect("JSON")
    }

    pub fn configure(&mut self, configuration: &Value) {
        self.plugin()["configuration"]["value"] = json!(configuration.to_string());
    }

    pub fn clusters(&mut self) -> &mut Vec<Value> {
        list(&mut self.0["static_resources"]["clusters"])
    }

    pub fn cluster(&mut self, name: &str) -> &mut Value {
        named(self.clusters(), name)
    }
}

/// An address as Envoy's configuration writes one.
pub fn socket_address(addr: SocketAddr) -> Value {
    json!({"socket_address": {"address": addr.ip(), "port_value": addr.port()}})
}

/// Changes every `dns_cache_config`, as Envoy wants all of one name to be equal.
pub fn each_dns_cache(config: &mut Value, change: &impl Fn(&mut Value)) {
    if let Some(cache) = config.get_mut("dns_cache_config") {
        change(cache);
    }
    match config {
        Value::Array(items) => items.iter_mut().for_each(|v| each_dns_cache(v, change)),
        Value::Object(fields) => fields.values_mut().for_each(|v| each_dns_cache(v, change)),
        _ => {}
    }
}

fn list(value: &mut Value) -> &mut Vec<Value> {
    value.as_array_mut().expect("a list")
}

fn named<'a>(items: &'a mut [Value], name: &str) -> &'a mut Value {
    let found = items.iter_mut().find(|item| item["name"] == name);
    found.unwrap_or_else(|| panic!("nothing is named {name}"))
}
