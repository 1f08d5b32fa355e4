//! Whether a forward-proxy rule is open, or would be without its policy.

use serde_json::Value;

use super::objects::{Object, items, names, text};
use super::rule::Rule;
use super::{Findings, Plugin};

pub fn check(rule: Rule, found: &mut Findings) {
    let has_plugin = |policy: &Object| Plugin::all_in(*policy).next().is_some();
    let extensions = rule.policies("EnvoyExtensionPolicy", "wasm");
    let security = rule.policies("SecurityPolicy", "extAuth");
    for (extensions, security) in extensions.iter().zip(&security) {
        let other = extensions.iter().find(|policy| !has_plugin(policy));
        let problem = if other.is_none() && !extensions.is_empty() {
            check_lock(rule, found);
            continue;
        } else if security.iter().any(|policy| !policy.spec()["extAuth"].is_null()) {
            continue;
        } else if let Some(other) = other {
            format!(
                "{other} has no cu-router and takes the place of any policy that does; put both in one policy"
            )
        } else {
            "no policy covers it; attach an EnvoyExtensionPolicy with cu-router to the route".into()
        };
        found.error(
            rule.route,
            &rule.field(),
            format!("this DynamicResolver rule is unguarded: {problem}"),
        );
    }
}

/// The lock is a header that the rule needs and no client can send, or a target that no client can set.
fn check_lock(rule: Rule, found: &mut Findings) {
    let holds = |headers: &Value| {
        let early = &headers["earlyRequestHeaders"];
        let kept_out = |name: &str| {
            (name.contains('_') && headers["withUnderscoresAction"] != "Allow")
                || items(&early["remove"]).any(|removed| names(removed, name))
        };
        rule.needs_header(|header| kept_out(text(&header["name"])))
            || rule
                .host_header()
                .is_some_and(|target| items(&early["set"]).any(|it| names(&it["name"], target)))
    };
    for [on_listener, on_gateway] in rule.gateway_policies("ClientTrafficPolicy") {
        let policy = on_listener.first().or(on_gateway.first());
        if holds(policy.map_or(&Value::Null, |policy| &policy.spec()["headers"])) {
            continue;
        }
        let hint = match policy {
            Some(policy) if holds(&Value::Null) => {
                format!(
                    "{policy} allows underscores, so list the header that the rule matches in its `earlyRequestHeaders.remove`"
                )
            }
            _ => "have it match a `targets.schemeHeader` with an underscore, as the chart does"
                .into(),
        };
        let message =
            format!("this rule becomes an open proxy if its policy is deleted or replaced; {hint}");
        found.warn(rule.route, &rule.field(), message);
    }
}
