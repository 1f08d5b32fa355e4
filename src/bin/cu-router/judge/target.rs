//! Whether the routes act on the target and the scheme that the filter writes.

use std::collections::HashSet;

use super::Case;
use crate::finding::Finding;
use crate::setup::{Hostname, Route, TargetSource, Upstream};

pub fn judge(case: &Case) -> Vec<Finding> {
    let mut found = match case.wiring.target_header {
        _ if !case.wiring.sets_a_target => return Vec::new(),
        Some(header) => in_header(case, header),
        None => in_authority(case),
    };
    found.extend(case.wiring.scheme_header.and_then(|header| scheme(case, header)));
    found
}

fn in_authority(case: &Case) -> Vec<Finding> {
    let place = case.configuration.place("targets");
    // On these listeners a rewritten :authority finds a forward proxy, whichever host it came for.
    let catch_alls =
        case.routes.iter().filter(|it| it.is_forward_proxy() && it.hostname == Hostname::Any);
    let served: HashSet<_> = catch_alls.map(|route| &route.listener).collect();
    let finding = |route: &&Route| match (&route.target, &route.hostname) {
        (TargetSource::Header(read), _) if route.upstream != Upstream::Backend => {
            let problem = format!("{} takes its target from {read}", route.name);
            Some(
                place.error(format!(
                    "{problem}, which the client would choose; set `header: {read}`"
                )),
            )
        }
        _ if served.contains(&route.listener) => None,
        _ if !route.is_forward_proxy() && case.wiring.has_routed_rule => None,
        (_, Hostname::Named(hostname)) => {
            let problem = format!("{} is under the hostname {hostname}", route.owner);
            let effect = "where a rewritten :authority gets 404 or another route";
            let reader = case.words("`host_rewrite_header`", "an HTTPRouteFilter");
            Some(
                place
                    .error(format!("{problem}, {effect}; set `header`, and read it with {reader}")),
            )
        }
        (_, Hostname::Unknown) => Some(place.note(format!(
            "the Gateway of {} is not in this file; if its listener has a hostname, set `header`",
            route.owner
        ))),
        (_, Hostname::Any) => None,
    };
    let mut found: Vec<_> = case.routes.iter().filter_map(finding).collect();
    let may_be_proxy =
        |it: &&Route| matches!(it.upstream, Upstream::ForwardProxy | Upstream::Unknown);
    if !case.routes.is_empty() && !case.routes.iter().any(may_be_proxy) {
        found.push(place.warning(
            "none of the filter's routes is a forward proxy, so no request goes to its target; \
             for ordinary backends give the rules `destination: route`",
        ));
    }
    found
}

fn in_header(case: &Case, header: &str) -> Vec<Finding> {
    let place = case.configuration.place("targets.header");
    let reader = case.words("no `host_rewrite_header`", "no HTTPRouteFilter");
    let hint = case.words(
        format!("give it `host_rewrite_header: {header}`"),
        format!("give it an HTTPRouteFilter with `urlRewrite.hostname: {{type: Header, header: {header}}}`"),
    );
    let may_read = |route: &&Route| match &route.target {
        TargetSource::Header(it) | TargetSource::RemovedHeader(it) => {
            it.eq_ignore_ascii_case(header)
        }
        TargetSource::Authority => false,
        TargetSource::Unknown => true,
    };
    let finding = |route: &&Route| {
        let (name, effect) = (&route.name, "so the client would choose the target");
        if !may_read(route) {
            let problem = format!("{reader} of {name} reads {header}, {effect}; {hint}");
            route.is_forward_proxy().then(|| place.error(problem))
        } else if let TargetSource::RemovedHeader(_) = route.target {
            let list = case.words("`request_headers_to_remove`", "the RequestHeaderModifier");
            let problem = format!("{name} removes {header} before Envoy reads it");
            Some(place.error(format!("{problem}, {effect}; take it out of {list}")))
        } else {
            None
        }
    };
    let is_used = case.routes.iter().any(|route| route.is_forward_proxy() || may_read(route));
    match case.routes.first() {
        Some(route) if !is_used => {
            vec![place.error(format!("{reader} of {} reads {header}; {hint}", route.owner))]
        }
        _ => case.routes.iter().filter_map(finding).collect(),
    }
}

/// A TLS target must find a route of its own that has TLS, or no forward-proxy route at all.
fn scheme(case: &Case, header: &str) -> Option<Finding> {
    let place = case.configuration.place("targets.schemeHeader");
    let mut for_tls = case.routes.iter().filter(|route| route.requires(header, "https"));
    let effect = "would reach TLS units in plain text";
    if let Some(route) = for_tls.find(|it| it.is_forward_proxy() && it.tls == Some(false)) {
        let hint = "give its cluster a TLS `transport_socket`";
        return Some(place.error(format!("{} {effect}; {hint}", route.name)));
    }
    let is_served = |at: usize, route: &Route| {
        // Envoy takes the first route that matches, and Envoy Gateway sorts them.
        let rivals = case.words(&case.routes[..at], &case.routes[..]);
        route.paths.iter().all(|path| {
            rivals.iter().any(|rival| {
                rival.requires(header, "https")
                    && (&rival.listener, &rival.hostname) == (&route.listener, &route.hostname)
                    && rival.paths.iter().any(|it| path.head().starts_with(it.head()))
                    && rival
                        .conditions
                        .iter()
                        .all(|it| it.0 == header || route.conditions.contains(it))
            })
        })
    };
    let mut routes = case.routes.iter().enumerate();
    let (_, route) = routes.find(|(at, route)| {
        let is_plain = route.is_forward_proxy() && route.tls != Some(true);
        is_plain && takes_any_scheme(route, header) && !is_served(*at, route)
    })?;
    let (missing, hint) = case.words(
        ("no route before it", "add such a route to a TLS cluster"),
        ("no rule", "add such a rule with a TLS Backend"),
    );
    let problem = format!("{} {effect}, as {missing} matches `{header}: https`", route.name);
    Some(place.error(format!("{problem}; {hint}, or remove this field")))
}

fn takes_any_scheme(route: &Route, header: &str) -> bool {
    match route.required_headers.iter().find(|(name, _)| name.eq_ignore_ascii_case(header)) {
        Some((_, value)) => value.is_none(),
        // Any other condition on the header is an inverted one.
        None => route.conditions.iter().all(|(name, _)| name != header),
    }
}
