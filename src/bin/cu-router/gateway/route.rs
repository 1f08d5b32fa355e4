//! The route that Envoy Gateway makes of a rule on a listener.

use cu_router::cli::PathMatch;
use serde_json::Value;

use super::objects::{Object, items, text};
use super::rule::{Listener, Rule};
use super::{PluginsByPolicy, lock};
use crate::document::Node;
use crate::setup::{Guard, Hostname, Platform, Plugin, Route, TargetSource, Upstream};

pub fn read(rule: Rule, listener: Listener, by_policy: &PluginsByPolicy, all: &[Plugin]) -> Route {
    let policies = rule.policies(listener, "EnvoyExtensionPolicy", "wasm");
    let plugins_of =
        |policy: &Object| by_policy.get(&(policy.node as *const Node)).cloned().unwrap_or_default();
    let gap = |policy: &Object| {
        let own = plugins_of(policy);
        let only_shadows = own.iter().all(|at| all[*at].configuration.is_shadow());
        let what = if own.is_empty() { "no cu-router" } else { "only a shadow" };
        (own.is_empty() || only_shadows && policies.len() > 1).then(|| format!(
            "{policy} has {what} and takes the place of any policy that enforces; put both in one policy"
        ))
    };
    let header = |it: &Value| {
        let value = it["value"].as_str().filter(|_| it["type"] != "RegularExpression");
        (text(&it["name"]).to_owned(), value.map(String::from))
    };
    let removed = rule.filters().flat_map(|it| items(&it["requestHeaderModifier"]["remove"]));
    let absent_backend = absent(rule, "Backend", rule.backends());
    let absent_filter =
        absent(rule, "HTTPRouteFilter", rule.filters().map(|it| &it["extensionRef"]));
    let fixed_host = rule.filters().find_map(|filter| filter["urlRewrite"]["hostname"].as_str());
    Route {
        platform: Platform::Gateway,
        name: rule.to_string(),
        owner: rule.route.to_string(),
        place: rule.place(),
        listener: format!("{}/{}", listener.gateway_name, listener.name),
        hostname: match rule.route.spec()["hostnames"][0].as_str().or(listener.hostname) {
            Some(hostname) => Hostname::Named(hostname.into()),
            None if listener.gateway.is_some() => Hostname::Any,
            None => Hostname::Unknown,
        },
        paths: paths(rule),
        required_headers: rule.required_headers().map(header).collect(),
        conditions: Vec::new(),
        plugins: policies.iter().flat_map(plugins_of).collect(),
        gap: policies.iter().find_map(gap),
        other_guard: other_guard(rule, listener),
        missing_lock: rule.resolver().and_then(|_| lock::missing(rule, listener)),
        upstream: match (rule.own_answer(), rule.resolver()) {
            (Some(status), _) => Upstream::Answer(status),
            (None, Some(_)) => Upstream::forward_proxy(fixed_host),
            (None, None) if absent_backend.is_some() => Upstream::Unknown,
            (None, None) if rule.backends().next().is_none() => Upstream::Answer(500),
            (None, None) => Upstream::Backend,
        },
        target: match TargetSource::new(rule.host_header(), removed.map(text)) {
            TargetSource::Authority if absent_filter.is_some() => TargetSource::Unknown,
            source => source,
        },
        // Without it, a BackendTLSPolicy may still give TLS.
        tls: rule.resolver().and_then(|backend| backend.spec().get("tls")).map(|_| true),
        absent: absent_backend.or(absent_filter),
    }
}

/// The first of the references to objects of a kind that leads out of the file.
fn absent<'a>(
    rule: Rule,
    kind: &'static str,
    mut references: impl Iterator<Item = &'a Value>,
) -> Option<String> {
    let is_absent =
        |it: &&Value| it["kind"] == kind && rule.objects.resolve(kind, it, rule.route).is_none();
    references.find(is_absent).map(|it| format!("{kind} {}", text(&it["name"])))
}

fn other_guard(rule: Rule, listener: Listener) -> Guard {
    let guard = |policy: &Object| match &policy.spec()["extAuth"] {
        Value::Null => Guard::None,
        auth if auth["failOpen"] == true => Guard::FailOpenExtAuthz,
        _ => Guard::ExtAuthz,
    };
    // Any of those that compete may be the oldest.
    let policies = rule.policies(listener, "SecurityPolicy", "extAuth");
    policies.iter().map(guard).min().unwrap_or(Guard::None)
}

fn paths(rule: Rule) -> Vec<PathMatch> {
    let path = |it: &Value| {
        let value = text(&it["path"]["value"]);
        match text(&it["path"]["type"]) {
            "Exact" => PathMatch::Exact(value.into()),
            "RegularExpression" => PathMatch::from_regex(value),
            _ => PathMatch::Segments(value.trim_end_matches('/').into()),
        }
    };
    let paths: Vec<_> = items(&rule.value["matches"]).map(path).collect();
    if paths.is_empty() { vec![PathMatch::ANY] } else { paths }
}
