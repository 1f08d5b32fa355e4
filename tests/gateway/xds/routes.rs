//! HTTPRoutes as Envoy routes, in Envoy Gateway's order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::clusters::{self, seconds};
use super::policies;
use super::{Translation, Version, typed};
use crate::manifests::{items, qualified_name, text};

pub fn virtual_hosts(
    translation: &mut Translation,
    gateway: &Value,
    listener: &Value,
) -> Vec<Value> {
    let mut hosts = BTreeMap::<&str, Vec<_>>::new();
    for route in translation.manifests.all("HTTPRoute") {
        let attached = items(&route["spec"]["parentRefs"]).any(|parent| {
            let section = parent.get("sectionName").unwrap_or(&listener["name"]);
            parent["name"] == gateway["metadata"]["name"] && *section == listener["name"]
        });
        if !attached {
            continue;
        }
        let mut names: Vec<&str> = items(&route["spec"]["hostnames"]).map(text).collect();
        match listener["hostname"].as_str() {
            own if names.is_empty() => names.push(own.unwrap_or("*")),
            Some(own) => names.retain(|name| *name == own),
            // A name belongs to the listener that states it.
            None => names.retain(|name| {
                items(&gateway["spec"]["listeners"]).all(|it| it["hostname"] != *name)
            }),
        }
        for (index, rule) in items(&route["spec"]["rules"]).enumerate() {
            let template = envoy_route(translation, route, index, rule);
            for matcher in items(&rule["matches"]) {
                let mut envoy_route = template.clone();
                envoy_route["match"] = route_match(matcher);
                for name in &names {
                    hosts.entry(name).or_default().push((rank(matcher), envoy_route.clone()));
                }
            }
        }
    }
    let virtual_host = |(name, mut routes): (&str, Vec<(_, Value)>)| {
        // Stable: of two equal matches the older route, which comes first in the manifests, wins.
        routes.sort_by_key(|(rank, _)| Reverse(*rank));
        let routes: Vec<Value> = routes.into_iter().map(|(_, route)| route).collect();
        json!({"name": name, "domains": [name], "routes": routes})
    };
    hosts.into_iter().map(virtual_host).collect()
}

fn rank(matcher: &Value) -> (Option<usize>, usize, usize) {
    let path = &matcher["path"];
    let kind =
        ["PathPrefix", "RegularExpression", "Exact"].iter().position(|kind| path["type"] == *kind);
    (kind, text(&path["value"]).len(), items(&matcher["headers"]).count())
}

fn route_match(matcher: &Value) -> Value {
    let path = text(&matcher["path"]["value"]);
    let mut envoy_match = match text(&matcher["path"]["type"]) {
        "Exact" => json!({"path": path}),
        "RegularExpression" => json!({"safe_regex": {"regex": path}}),
        _ if path == "/" => json!({"prefix": path}),
        _ => json!({"path_separated_prefix": path}),
    };
    envoy_match["headers"] = items(&matcher["headers"])
        .map(|header| json!({"name": header["name"], "string_match": {"exact": header["value"]}}))
        .collect();
    envoy_match
}

fn envoy_route(translation: &mut Translation, route: &Value, index: usize, rule: &Value) -> Value {
    let name = format!("httproute/{}/rule/{index}", qualified_name(route));
    let policy_at =
        |section| translation.manifests.policy_at("BackendTrafficPolicy", route, section);
    let traffic =
        policy_at(&rule["name"]).or(policy_at(&Value::Null)).map_or(&Value::Null, |it| &it["spec"]);
    let mut out = json!({"name": name, "metadata": metadata(route), "typed_per_filter_config": {}});
    policies::attach(translation, route, &mut out["typed_per_filter_config"]);

    let mut rewrite = None;
    for filter in items(&rule["filters"]) {
        match text(&filter["type"]) {
            "URLRewrite" => {
                rewrite = Some(("host_rewrite_literal", &filter["urlRewrite"]["hostname"]))
            }
            "RequestHeaderModifier" => {
                out["request_headers_to_remove"] =
                    filter["requestHeaderModifier"]["remove"].clone();
            }
            "ResponseHeaderModifier" => {
                out["response_headers_to_add"] = items(&filter["responseHeaderModifier"]["set"])
                    .map(|header| json!({"header": {"key": header["name"], "value": header["value"]}}))
                    .collect();
            }
            "ExtensionRef" => {
                let spec = &translation
                    .manifests
                    .get("HTTPRouteFilter", &filter["extensionRef"]["name"])["spec"];
                if let Some(response) = spec.get("directResponse") {
                    let body = json!({"inline_string": response["body"]["inline"]});
                    out["direct_response"] =
                        json!({"status": response["statusCode"], "body": body});
                } else {
                    rewrite =
                        Some(("host_rewrite_header", &spec["urlRewrite"]["hostname"]["header"]));
                }
            }
            other => panic!("no translation for the filter {other}"),
        }
    }
    if out.get("direct_response").is_some() {
        return out;
    }

    let backend = &translation.manifests.get("Backend", &rule["backendRefs"][0]["name"])["spec"];
    let dns_cache = clusters::add(translation, &name, backend, traffic);
    out["route"] = json!({"cluster": name, "upgrade_configs": [{"upgrade_type": "websocket"}]});
    if let Some(timeout) = seconds(&traffic["timeout"]["http"]["requestTimeout"]).as_str() {
        out["route"]["timeout"] = timeout.into();
        out["route"]["idle_timeout"] = timeout.into();
    }
    if let Some(dns_cache) = dns_cache {
        rewrite_host(translation, rewrite, dns_cache, &mut out);
    }
    out
}

/// The part that differs most from one version to the next.
fn rewrite_host(
    translation: &mut Translation,
    rewrite: Option<(&str, &Value)>,
    dns_cache: Value,
    out: &mut Value,
) {
    if translation.version != Version::V1_6 {
        let inspected = match rewrite {
            Some(("host_rewrite_header", header)) => Some(text(header)),
            Some(_) => None,
            None => Some(":authority"),
        };
        policies::deny_loopback(translation, inspected, &mut out["typed_per_filter_config"]);
    }
    let Some((field, value)) = rewrite else { return };
    if translation.version == Version::V1_7 {
        let name = format!("envoy.filters.http.dynamic_forward_proxy.{}", text(&dns_cache["name"]));
        let package = "extensions.filters.http.dynamic_forward_proxy.v3";
        let config =
            typed(&format!("{package}.FilterConfig"), json!({"dns_cache_config": dns_cache}));
        translation.add_disabled_filter(309, &name, config);
        out["typed_per_filter_config"][name] =
            typed(&format!("{package}.PerRouteConfig"), json!({field: value}));
    } else {
        out["route"][field] = value.clone();
        out["route"]["append_x_forwarded_host"] = true.into();
    }
}

fn metadata(route: &Value) -> Value {
    let metadata = &route["metadata"];
    let annotations: BTreeMap<_, _> = (metadata["annotations"].as_object().into_iter().flatten())
        .filter_map(|(key, value)| Some((key.strip_prefix("gateway.envoyproxy.io/")?, value)))
        .collect();
    let mut resource =
        json!({"kind": "HTTPRoute", "namespace": metadata["namespace"], "name": metadata["name"]});
    if !annotations.is_empty() {
        resource["annotations"] = json!(annotations);
    }
    json!({"filter_metadata": {"envoy-gateway": {"resources": [resource]}}})
}
