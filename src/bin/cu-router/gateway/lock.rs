//! Whether a forward-proxy rule stays closed when its policy is gone.

use serde_json::Value;

use super::objects::{items, names, text};
use super::rule::{Listener, Rule};

/// The lock is a header that the rule needs and no client can send, or a target that no client can
/// set. Gives the fix if there is neither.
pub fn missing(rule: Rule, listener: Listener) -> Option<String> {
    let holds = |headers: &Value| {
        let early = &headers["earlyRequestHeaders"];
        let kept_out = |name: &str| {
            (name.contains('_') && headers["withUnderscoresAction"] != "Allow")
                || items(&early["remove"]).any(|removed| names(removed, name))
        };
        let is_locked = |it: &Value| items(&it["headers"]).any(|it| kept_out(text(&it["name"])));
        let matches = &rule.value["matches"];
        (items(matches).next().is_some() && items(matches).all(is_locked))
            || rule
                .host_header()
                .is_some_and(|target| items(&early["set"]).any(|it| names(&it["name"], target)))
    };
    let [on_listener, on_gateway] = rule.gateway_policies(listener, "ClientTrafficPolicy");
    let policy = on_listener.first().or(on_gateway.first());
    if holds(policy.map_or(&Value::Null, |policy| &policy.spec()["headers"])) {
        return None;
    }
    Some(match policy {
        Some(policy) if holds(&Value::Null) => format!(
            "{policy} allows underscores, so list the header that the rule matches in its `earlyRequestHeaders.remove`"
        ),
        _ => "have it match a `targets.schemeHeader` with an underscore, as the chart does".into(),
    })
}
