//! The filters that policies turn on for a route.

use serde_json::{Value, json};

use super::clusters;
use super::{Translation, typed};
use crate::manifests::{items, qualified_name, text};

const RBAC: &str = "extensions.filters.http.rbac.v3";

pub fn attach(translation: &mut Translation, route: &Value, per_route: &mut Value) {
    let enabled = typed("config.route.v3.FilterConfig", json!({"config": {}}));
    if let Some(policy) = translation.manifests.policy("EnvoyExtensionPolicy", route) {
        for (index, wasm) in items(&policy["spec"]["wasm"]).enumerate() {
            let id = format!("envoyextensionpolicy/{}/wasm/{index}", qualified_name(policy));
            let name = format!("envoy.filters.http.wasm/{id}");
            let config = wasm_filter(&id, wasm);
            translation.add_disabled_filter(200, &name, config);
            per_route[name] = enabled.clone();
        }
    }
    let Some(policy) = translation.manifests.policy("SecurityPolicy", route) else { return };
    if let Some(service) = policy["spec"]["extAuth"].get("http") {
        let id = format!("securitypolicy/{}", qualified_name(policy));
        let name = format!("envoy.filters.http.ext_authz/{id}");
        let cluster = format!("{id}/extauth/0");
        let backend =
            &translation.manifests.get("Backend", &service["backendRefs"][0]["name"])["spec"];
        clusters::add(translation, &cluster, backend, &Value::Null);
        translation.add_disabled_filter(6, &name, ext_authz_filter(&cluster, service));
        per_route[name] = enabled;
    }
    if policy["spec"]["authorization"]["defaultAction"] == "Deny" {
        let name = "envoy.filters.http.rbac";
        translation.add_filter(
            301,
            json!({"name": name, "typed_config": typed(&format!("{RBAC}.RBAC"), json!({}))}),
        );
        per_route[name] = rbac(json!({"on_no_match": action("DENY")}));
    }
}

/// From 1.7: refuses a few spellings of loopback in the `inspected` header.
pub fn deny_loopback(
    translation: &mut Translation,
    inspected: Option<&str>,
    per_route: &mut Value,
) {
    let name = "envoy.filters.http.rbac.dfp_loopback_deny";
    translation.add_filter(
        302,
        json!({"name": name, "typed_config": typed(&format!("{RBAC}.RBAC"), json!({}))}),
    );
    let Some(header) = inspected else { return };
    let hosts = [
        r"127\.0\.0\.1",
        "localhost",
        r"localhost\.localdomain",
        "ip6-localhost",
        "ip6-loopback",
        r"\[::1\]",
        "::1",
    ];
    let input =
        typed("type.matcher.v3.HttpRequestHeaderMatchInput", json!({"header_name": header}));
    let predicates = hosts.map(|host| {
        json!({"single_predicate": {
            "input": {"name": "http_header", "typed_config": input},
            "value_match": {"safe_regex": {"google_re2": {}, "regex": format!(r"^{host}(?::\d+)?$")}},
        }})
    });
    let matcher =
        json!({"predicate": {"or_matcher": {"predicate": predicates}}, "on_match": action("DENY")});
    per_route[name] =
        rbac(json!({"matcher_list": {"matchers": [matcher]}, "on_no_match": action("ALLOW")}));
}

fn rbac(matcher: Value) -> Value {
    typed(&format!("{RBAC}.RBACPerRoute"), json!({"rbac": {"matcher": matcher}}))
}

fn action(name: &str) -> Value {
    let config = typed("config.rbac.v3.Action", json!({"name": name, "action": name}));
    json!({"action": {"name": name, "typed_config": config}})
}

fn wasm_filter(id: &str, wasm: &Value) -> Value {
    let config = json!({
        "name": wasm["name"],
        "fail_open": wasm["failOpen"],
        "configuration": {"@type": "type.googleapis.com/google.protobuf.StringValue", "value": wasm["config"].to_string()},
        "vm_config": {"vm_id": id, "runtime": "envoy.wasm.runtime.v8", "code": {"local": {"filename": testbed::module()}}},
    });
    typed("extensions.filters.http.wasm.v3.Wasm", json!({"config": config}))
}

fn ext_authz_filter(cluster: &str, service: &Value) -> Value {
    let patterns: Vec<Value> = items(&service["headersToBackend"])
        .map(|name| json!({"exact": text(name), "ignore_case": true}))
        .collect();
    let service = json!({
        "server_uri": {"uri": "http://access-control", "cluster": cluster, "timeout": "10s"},
        "path_prefix": service["path"],
        "authorization_response": {"allowed_upstream_headers": {"patterns": patterns}},
    });
    typed(
        "extensions.filters.http.ext_authz.v3.ExtAuthz",
        json!({"transport_api_version": "V3", "http_service": service}),
    )
}
