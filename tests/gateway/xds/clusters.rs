//! Backends as Envoy clusters, with their BackendTrafficPolicy.

use serde_json::{Value, json};

use super::{Translation, Version, typed};

/// A Gateway API duration as a protobuf one. Null stays null, which Envoy reads as unset.
pub fn seconds(duration: &Value) -> Value {
    let parse = |text| humantime::parse_duration(text).expect("a duration");
    duration.as_str().map(|text| format!("{}s", parse(text).as_secs_f64())).into()
}

/// Adds the cluster, and returns its DNS cache if it is a DynamicResolver.
pub fn add(
    translation: &mut Translation,
    name: &str,
    backend: &Value,
    traffic: &Value,
) -> Option<Value> {
    let breaker = &traffic["circuitBreaker"];
    let refresh = traffic["dns"]["dnsRefreshRate"].as_str().unwrap_or("30s");
    let mut cluster = json!({
        "name": name,
        "connect_timeout": seconds(&traffic["timeout"]["tcp"]["connectTimeout"]).as_str().unwrap_or("10s"),
        "dns_lookup_family": "V4_PREFERRED",
        "per_connection_buffer_limit_bytes": 32768,
        "circuit_breakers": {"thresholds": [{
            "max_retries": 1024,
            "max_connections": breaker["maxConnections"],
            "max_requests": breaker["maxParallelRequests"],
            "max_pending_requests": breaker["maxPendingRequests"],
        }]},
    });
    let dynamic = backend["type"] == "DynamicResolver";
    add_protocol_options(&mut cluster, backend, traffic, dynamic);
    if let Some(tls) = backend.get("tls") {
        let trust = json!({"trusted_ca": {"inline_string": translation.ca_pem}});
        let newest = tls["maxVersion"].as_str().map(|it| format!("TLSv{}", it.replace('.', "_")));
        let context = json!({"common_tls_context": {
            "validation_context": trust,
            "alpn_protocols": tls["alpnProtocols"],
            "tls_params": {"tls_maximum_protocol_version": newest},
        }});
        let context = typed("extensions.transport_sockets.tls.v3.UpstreamTlsContext", context);
        cluster["transport_socket"] =
            json!({"name": "envoy.transport_sockets.tls", "typed_config": context});
    }

    let dns_cache = dynamic.then(|| {
        let shared = format!("envoy-gateway-dfp-cache-v4_preferred-{refresh}-default");
        json!({
            "name": if translation.version == Version::V1_6 { name } else { &shared },
            "dns_lookup_family": "V4_PREFERRED",
            "dns_refresh_rate": seconds(&refresh.into()),
        })
    });
    if let Some(dns_cache) = &dns_cache {
        let config = json!({"dns_cache_config": dns_cache});
        let config = typed("extensions.clusters.dynamic_forward_proxy.v3.ClusterConfig", config);
        let policy = typed(
            "extensions.load_balancing_policies.cluster_provided.v3.ClusterProvided",
            json!({}),
        );
        let policy = json!({"name": "envoy.load_balancing_policies.cluster_provided", "typed_config": policy});
        cluster["cluster_type"] =
            json!({"name": "envoy.clusters.dynamic_forward_proxy", "typed_config": config});
        cluster["load_balancing_policy"] =
            json!({"policies": [{"typed_extension_config": policy}]});
        if translation.version != Version::V1_9 {
            cluster["lb_policy"] = "CLUSTER_PROVIDED".into();
        }
    } else {
        let fqdn = &backend["endpoints"][0]["fqdn"];
        let address = json!({"address": fqdn["hostname"], "port_value": fqdn["port"]});
        let endpoint = json!({"endpoint": {"address": {"socket_address": address}}});
        cluster["type"] = "STRICT_DNS".into();
        cluster["dns_refresh_rate"] = seconds(&refresh.into());
        cluster["respect_dns_ttl"] = true.into();
        cluster["load_assignment"] =
            json!({"cluster_name": name, "endpoints": [{"lb_endpoints": [endpoint]}]});
    }
    if translation.clusters.iter().all(|known| known["name"] != name) {
        translation.clusters.push(cluster);
    }
    dns_cache
}

fn add_protocol_options(cluster: &mut Value, backend: &Value, traffic: &Value, dynamic: bool) {
    let idle_timeout = seconds(&traffic["timeout"]["http"]["connectionIdleTimeout"]);
    let mut options = match backend.get("tls") {
        Some(_) => json!({"auto_config": {}}),
        None if idle_timeout.is_null() => return,
        None => json!({"explicit_http_config": {"http_protocol_options": {}}}),
    };
    options["common_http_protocol_options"] = json!({"idle_timeout": idle_timeout});
    if dynamic {
        options["upstream_http_protocol_options"] =
            json!({"auto_sni": true, "auto_san_validation": true});
    }
    let name = "extensions.upstreams.http.v3.HttpProtocolOptions";
    cluster["typed_extension_protocol_options"] =
        json!({format!("envoy.{name}"): typed(name, options)});
}
