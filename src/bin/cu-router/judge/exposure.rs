//! Whether a client can reach a forward proxy with a target of its own choice.

use cu_router::cli::RoutedRule;

use super::Case;
use crate::finding::Finding;
use crate::setup::{Guard, Platform, Route, Setup};

/// Whether anything guards the route.
pub fn of_route(route: &Route, setup: &Setup) -> Option<Finding> {
    let is_shadow = |at: &usize| setup.plugins[*at].configuration.is_shadow();
    let has_shadow = route.plugins.iter().any(is_shadow);
    let is_enforced = route.gap.is_none() && !route.plugins.iter().all(is_shadow);
    let (kind, guard, uncovered) = match route.platform {
        Platform::Envoy => (
            "forward-proxy route",
            "ext_authz",
            "cu-router is disabled on it; remove `disabled` from the filter or its `typed_per_filter_config`",
        ),
        Platform::Gateway => (
            "DynamicResolver rule",
            "a SecurityPolicy with `extAuth`",
            "no policy covers it; attach an EnvoyExtensionPolicy with cu-router to the route",
        ),
    };
    let in_shadow = format!(
        "cu-router is in shadow mode and refuses nothing; put {guard} on it, or use `mode: enforce`"
    );
    let place = &route.place;
    if !route.is_forward_proxy() {
        let is_open = has_shadow && !is_enforced && route.other_guard == Guard::None;
        return (is_open && route.may_be_ordinary())
            .then(|| place.warning(format!("no authorization was found here: {in_shadow}")));
    }
    if is_enforced {
        let problem = "this rule becomes an open proxy if its policy is deleted or replaced";
        return route.missing_lock.as_ref().map(|hint| place.warning(format!("{problem}; {hint}")));
    }
    match route.other_guard {
        Guard::ExtAuthz => None,
        Guard::Unknown => {
            Some(place.note("a filter on it is not in this file, so its guard was not checked"))
        }
        Guard::FailOpenExtAuthz => Some(place.warning(format!(
            "this {kind} is an open proxy whenever its ext_authz fails; make that fail closed"
        ))),
        Guard::Unrelated => Some(place.warning(format!(
            "this {kind} is on a listener with neither cu-router nor ext_authz; keep clients from it"
        ))),
        Guard::None => {
            let why = route.gap.as_deref().unwrap_or(if has_shadow { &in_shadow } else { uncovered });
            Some(place.error(format!("this {kind} is unguarded: {why}")))
        }
    }
}

/// Whether the requests of a rule with `destination: route`, which get no target, stay off the
/// forward proxies.
pub fn of_routed_rules(case: &Case) -> Vec<Finding> {
    let Ok(loaded) = &case.configuration.loaded else { return Vec::new() };
    // The filter removes a client's scheme header, and writes its own only with a target.
    let is_locked = |route: &Route| {
        let is_scheme =
            |name: &str| case.wiring.scheme_header.is_some_and(|it| it.eq_ignore_ascii_case(name));
        route.required_headers.iter().any(|(name, _)| is_scheme(name))
    };
    let has_ordinary = case.routes.iter().any(|route| route.may_be_ordinary());
    let mut found: Vec<(usize, Finding)> = Vec::new();
    for route in case.routes.iter().filter(|route| route.is_forward_proxy()) {
        if is_locked(route) && has_ordinary {
            continue;
        }
        for rule in route.paths.iter().flat_map(|path| loaded.routed_rules(path)) {
            let place = case.configuration.place(&format!("rules[{}].destination", rule.index));
            let name = &route.name;
            let hint =
                "keep these requests on routes to ordinary backends, or give the rule a target";
            let finding = if is_locked(route) {
                place.error(format!(
                    "`route` has no backend to go to, as {name} is a forward proxy, and would be an open proxy if it took these requests; {hint}"
                ))
            } else if let Some(other) = case.routes.iter().find(|it| is_meant(it, route, &rule)) {
                place.warning(format!(
                    "a request of this rule that misses {} finds an open proxy in {name}; have that route match `targets.schemeHeader`",
                    other.name
                ))
            } else {
                place.error(format!(
                    "`route` makes {name} an open proxy: anyone whom the service allows chooses the target; {hint}"
                ))
            };
            found.push((rule.index, finding));
        }
    }
    // The gravest for each rule is enough.
    found.sort_by_key(|(rule, finding)| (*rule, finding.level));
    found.dedup_by_key(|(rule, _)| *rule);
    found.into_iter().map(|(_, finding)| finding).collect()
}

/// Whether an ordinary route looks made for the rule's requests, and would win over the proxy.
fn is_meant(route: &Route, proxy: &Route, rule: &RoutedRule) -> bool {
    let by_path = route.paths.iter().map(|path| path.head()).any(|head| {
        rule.path_head.starts_with(head)
            && proxy.paths.iter().all(|it| it.head().len() < head.len())
    });
    let by_host = rule.matches_host && route.hostname != proxy.hostname;
    route.may_be_ordinary() && (by_path || by_host)
}
