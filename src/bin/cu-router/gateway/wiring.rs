//! Whether the routes act on what the filter writes, and Envoy gives it what it reads.

use super::objects::{Objects, items, names, text};
use super::rule::Rule;
use super::{Findings, Plugin};

pub fn check_target(plugin: Plugin, covered: &[Rule], found: &mut Findings) {
    let targets = &plugin.config()["targets"];
    let mut error = |field, message| found.error(plugin.policy, &plugin.field(field), message);
    let Some(header) = targets["header"].as_str() else {
        for rule in covered {
            if let Some(read) = rule.host_header() {
                let problem =
                    format!("{rule} takes its target from {read}, which the client would choose");
                error("config.targets", format!("{problem}; set `header: {read}`"));
            } else if let Some(hostname) = rule.hostname() {
                let problem = format!("{} is under the hostname {hostname}", rule.route);
                let effect = "where a rewritten :authority gets 404 or another route";
                let hint = "set `header`, and read it with an HTTPRouteFilter";
                error("config.targets", format!("{problem}, {effect}; {hint}"));
            }
        }
        return check_scheme(plugin, covered, found);
    };

    let reads =
        |rule: &Rule| rule.host_header().is_some_and(|read| read.eq_ignore_ascii_case(header));
    let hint = format!(
        "give it an HTTPRouteFilter with `urlRewrite.hostname: {{type: Header, header: {header}}}`"
    );
    let proxies: Vec<&Rule> = covered.iter().filter(|rule| rule.is_forward_proxy()).collect();
    for rule in &proxies {
        if !reads(rule) {
            let problem = format!(
                "no HTTPRouteFilter of {rule} reads {header}, so the client would choose the target"
            );
            error("config.targets.header", format!("{problem}; {hint}"));
        } else if rule.removes_header(header) {
            let problem = format!(
                "{rule} removes {header} before Envoy reads it, so the client would choose the target"
            );
            error(
                "config.targets.header",
                format!("{problem}; take it out of the RequestHeaderModifier"),
            );
        }
    }
    if let Some(rule) = covered.first().filter(|_| proxies.is_empty() && !covered.iter().any(reads))
    {
        error(
            "config.targets.header",
            format!("no HTTPRouteFilter of {} reads {header}; {hint}", rule.route),
        );
    }
    check_scheme(plugin, covered, found);
}

/// A TLS target must find a rule of its own, or no forward-proxy rule at all.
fn check_scheme(plugin: Plugin, covered: &[Rule], found: &mut Findings) {
    let Some(header) = plugin.config()["targets"]["schemeHeader"].as_str() else { return };
    let only_for = |rule: &Rule, scheme: &str| {
        rule.needs_header(|it| names(&it["name"], header) && it["value"] == scheme)
    };
    if covered.iter().any(|rule| only_for(rule, "https")) {
        return;
    }
    if let Some(rule) =
        covered.iter().find(|rule| rule.is_forward_proxy() && !only_for(rule, "http"))
    {
        let problem = format!(
            "no rule matches `{header}: https`, so {rule} would reach TLS units in plain text"
        );
        let message =
            format!("{problem}; add such a rule with a TLS Backend, or remove this field");
        found.error(plugin.policy, &plugin.field("config.targets.schemeHeader"), message);
    }
}

pub fn check_body_patch(plugin: Plugin, objects: &Objects, found: &mut Findings) {
    const OPTION: &str = "allow_on_headers_stop_iteration";
    let own_filter = format!("/{}/wasm/{}", plugin.policy.name(), plugin.index);
    let mut patches =
        objects.all("EnvoyPatchPolicy").flat_map(|policy| items(&policy.spec()["jsonPatches"]));
    let patched = patches.any(|patch| {
        let operation = &patch["operation"];
        let place = [&operation["jsonPath"], &operation["path"]].map(text).concat();
        let sets = (place.ends_with(OPTION) && operation["value"] == true)
            || operation["value"].to_string().contains(&format!("\"{OPTION}\":true"));
        sets && (place.contains(&own_filter) || !place.contains("/wasm/"))
    });
    for (index, rule) in items(&plugin.config()["rules"]).enumerate() {
        if !patched && !rule["forwardBody"].is_null() {
            let problem = format!(
                "no EnvoyPatchPolicy sets {OPTION} on this filter, so these requests would get 408"
            );
            let message = format!(
                "{problem}; add the patch (the chart's `downloads.enabled`), or remove this field"
            );
            found.error(
                plugin.policy,
                &plugin.field(&format!("config.rules[{index}].forwardBody")),
                message,
            );
        }
    }
}
