//! Checks `defaults`, `overrides` and `policies`.

use regex_lite::Regex;

use super::error::{At, Result, bad};
use super::shapes::AnyValue;
use super::{names, spec};
use crate::Millis;
use crate::model::policy::{FIELDS, Policies, PolicyLayer};

/// Gateway API's grammar. The parser would also take `1M`, as a month.
const DURATION: &str = r"^([0-9]{1,5}(h|m|s|ms)){1,4}$";
const MAX_TIMEOUT: Millis = 300_000;

pub fn compile(spec: &spec::Config) -> Result<Policies> {
    let grammar = Regex::new(DURATION).ok();
    let top = |field: &str, policy: &Option<spec::Policy>| match policy {
        Some(policy) => layer(field.into(), policy, &grammar).at(field),
        None => Ok(PolicyLayer::default()),
    };
    let named = spec.policies.each(|name, policy| {
        Ok((names::name(name)?, layer(format!("policies.{name}"), policy, &grammar)?))
    });
    Ok(Policies {
        defaults: top("defaults", &spec.defaults)?,
        overrides: top("overrides", &spec.overrides)?,
        named: named.at("policies")?,
        by_route: spec.route_policies,
    })
}

fn layer(origin: String, spec: &spec::Policy, grammar: &Option<Regex>) -> Result<PolicyLayer> {
    let spec::Policy { timeout, allow_for, deny_for, stale_for, recheck_every, recheck_grace } =
        spec;
    let texts = [timeout, allow_for, deny_for, stale_for, recheck_every, recheck_grace];
    let mut layer = PolicyLayer { origin, ..PolicyLayer::default() };
    for ((value, text), (field, _)) in layer.values.iter_mut().zip(texts).zip(FIELDS) {
        let text = match text {
            None => continue,
            Some(AnyValue::Text(text)) => text,
            Some(AnyValue::Number(number)) => &number.to_string(),
            Some(AnyValue::List(_) | AnyValue::Map(_)) => "a list or mapping",
        };
        let millis = duration(text, grammar).at(field)?;
        // To Envoy a timeout of zero means none, and every wait must end.
        if field == "timeout" && !(1..=MAX_TIMEOUT).contains(&millis) {
            return bad(text, "is out of range", "use a timeout from 1ms to 5m").at(field);
        }
        *value = Some(millis);
    }
    Ok(layer)
}

fn duration(text: &str, grammar: &Option<Regex>) -> Result<Millis> {
    match humantime::parse_duration(text) {
        Ok(duration) if grammar.as_ref().is_some_and(|grammar| grammar.is_match(text)) => {
            Ok(duration.as_millis() as Millis)
        }
        _ => bad(text, "is not a duration", "write one such as 0s, 500ms, 10s, 1m30s or 24h"),
    }
}
