//! Whether the cluster for the checks will exist, and stay private.

use serde_json::Value;

use super::objects::{Objects, items, text};
use super::rule::Rule;
use super::{Findings, Plugin};

const CLUSTER_TYPE: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";

pub fn check(plugin: Plugin, objects: &Objects, covered: &[Rule], found: &mut Findings) {
    let Some(cluster) = plugin.config()["accessControl"]["cluster"].as_str() else { return };
    let field = plugin.field("config.accessControl.cluster");
    let problem = if let Some(rule) = Rule::all(objects).find(|rule| is_named(*rule, cluster)) {
        match why_no_cluster(rule, covered) {
            Some(why) => format!("{rule} {why}"),
            None => return check_route(rule, found),
        }
    } else if is_added(cluster, objects) {
        return;
    } else if ["service/", "backend/", "securitypolicy/"]
        .iter()
        .any(|kind| cluster.starts_with(kind))
    {
        let message = format!(
            "{cluster} is not a route's cluster and was not checked; look for it in the proxy's /clusters"
        );
        return found.warn(plugin.policy, &field, message);
    } else {
        format!(
            "no route, patch or bootstrap here makes {cluster}; a rule's cluster is httproute/NAMESPACE/ROUTE/rule/INDEX"
        )
    };
    found.error(plugin.policy, &field, format!("every request would get 503: {problem}"));
}

fn is_named(rule: Rule, cluster: &str) -> bool {
    let (namespace, rest) =
        cluster.strip_prefix("httproute/").and_then(|it| it.split_once('/')).unwrap_or_default();
    rule.route.is_in(namespace) && rest == format!("{}/rule/{}", rule.route.name(), rule.index)
}

fn why_no_cluster(rule: Rule, covered: &[Rule]) -> Option<&'static str> {
    let gateways = |rule: &Rule| {
        items(&rule.route.spec()["parentRefs"])
            .map(|it| text(&it["name"]).to_owned())
            .collect::<Vec<_>>()
    };
    let own = gateways(&rule);
    if rule.backends().next().is_none() {
        Some("has no backend, and so no cluster; give it the access-control service")
    } else if rule.is_forward_proxy() {
        Some("leads to the units; name a rule that leads to the access-control service")
    } else if rule.backends().any(|backend| items(&backend["filters"]).next().is_some()) {
        Some("has filters on a backend, which changes its cluster's name; remove them")
    } else if rule.filters().any(|filter| filter["type"] == "RequestRedirect")
        || rule.extensions().any(|spec| !spec["directResponse"].is_null())
    {
        Some("answers by itself, and so has no cluster; remove its filter")
    } else if covered.iter().flat_map(gateways).any(|gateway| !own.contains(&gateway)) {
        Some("is not on every Gateway that the filter runs on; add them to its parentRefs")
    } else {
        None
    }
}

fn check_route(rule: Rule, found: &mut Findings) {
    if rule.backends().all(|backend| backend["kind"] != "Backend") {
        let message = "the checks' cluster is deleted whenever this Service has no ready endpoint; use a Backend with its DNS name";
        found.warn(rule.route, &rule.field(), message.into());
    }
    let denies_all = |spec: &Value| {
        let authorization = &spec["authorization"];
        authorization.is_object()
            && authorization["defaultAction"] != "Allow"
            && items(&authorization["rules"]).all(|it| it["action"] != "Allow")
    };
    let policies = rule.policies("SecurityPolicy", "authorization");
    if !policies.iter().all(|here| here.first().is_some_and(|policy| denies_all(policy.spec()))) {
        let message = "clients may reach the access-control service here; attach a SecurityPolicy with `authorization: {defaultAction: Deny}`";
        found.warn(rule.route, &rule.field(), message.into());
    }
}

/// By an EnvoyPatchPolicy, or in an EnvoyProxy's bootstrap, which is text or patches.
fn is_added(cluster: &str, objects: &Objects) -> bool {
    let mut patches =
        objects.all("EnvoyPatchPolicy").flat_map(|policy| items(&policy.spec()["jsonPatches"]));
    let in_bootstrap = |bootstrap: &Value| {
        let merged: Value = serde_saphyr::from_str(text(&bootstrap["value"])).unwrap_or_default();
        let patched = items(&bootstrap["jsonPatches"]).map(|patch| &patch["value"]);
        items(&merged["static_resources"]["clusters"])
            .chain(patched)
            .any(|it| it["name"] == cluster)
    };
    patches.any(|patch| {
        patch["type"] == CLUSTER_TYPE && patch["operation"]["value"]["name"] == cluster
    }) || objects.all("EnvoyProxy").any(|proxy| in_bootstrap(&proxy.spec()["bootstrap"]))
}
