//! Whether the cluster for the checks will exist, and stay private.

use serde_json::Value;

use super::objects::{Objects, items, text};
use super::rule::Rule;
use crate::finding::{Finding, Place};
use crate::setup::Cluster;

const CLUSTER_TYPE: &str = "type.googleapis.com/envoy.config.cluster.v3.Cluster";

/// `field` is where the plugin names the cluster, and `covered` the rules that it runs on.
pub fn find(
    cluster: &str,
    field: &Place,
    objects: &Objects,
    covered: &[Rule],
    found: &mut Vec<Finding>,
) -> Cluster {
    let is_generated = |kind: &&str| cluster.starts_with(kind);
    if let Some(rule) = Rule::all(objects).find(|rule| is_named(*rule, cluster)) {
        if rule.resolver().is_some() {
            return Cluster::ForwardProxy(rule.to_string());
        }
        if let Some(why) = why_no_cluster(rule, covered) {
            return Cluster::Unusable(format!("{rule} {why}"));
        }
        check_route(rule, found);
        Cluster::Sound
    } else if is_added(cluster, objects) {
        Cluster::Sound
    } else if Rule::all(objects).next().is_none() {
        Cluster::Unknown
    } else if ["service/", "backend/", "securitypolicy/"].iter().any(is_generated) {
        found.push(field.warning(format!(
            "{cluster} is not a route's cluster and was not checked; look for it in the proxy's /clusters"
        )));
        Cluster::Sound
    } else {
        Cluster::Missing
    }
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
    } else if rule.backends().any(|backend| items(&backend["filters"]).next().is_some()) {
        Some("has filters on a backend, which changes its cluster's name; remove them")
    } else if rule.own_answer().is_some() {
        Some("answers by itself, and so has no cluster; remove its filter")
    } else if covered.iter().flat_map(gateways).any(|gateway| !own.contains(&gateway)) {
        Some("is not on every Gateway that the filter runs on; add them to its parentRefs")
    } else {
        None
    }
}

fn check_route(rule: Rule, found: &mut Vec<Finding>) {
    if rule.backends().all(|backend| backend["kind"] != "Backend") {
        let message = "the checks' cluster is deleted whenever this Service has no ready endpoint; use a Backend with its DNS name";
        found.push(rule.place().warning(message));
    }
    let denies_all = |spec: &Value| {
        let authorization = &spec["authorization"];
        authorization.is_object()
            && authorization["defaultAction"] != "Allow"
            && items(&authorization["rules"]).all(|it| it["action"] != "Allow")
    };
    let is_closed = |listener| {
        let policies = rule.policies(listener, "SecurityPolicy", "authorization");
        policies.first().is_some_and(|policy| denies_all(policy.spec()))
    };
    if !rule.listeners().into_iter().all(is_closed) {
        let message = "clients may reach the access-control service here; attach a SecurityPolicy with `authorization: {defaultAction: Deny}`";
        found.push(rule.place().warning(message));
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
