//! What would silently break or open a set-up.

mod exposure;
mod target;

use cu_router::cli::Wiring;

use crate::configuration::Configuration;
use crate::finding::Finding;
use crate::setup::{Cluster, Filter, Platform, Route, Setup};

/// A plugin whose configuration loads, with the routes that it runs on.
struct Case<'a> {
    configuration: &'a Configuration,
    wiring: Wiring<'a>,
    filter: &'a Filter,
    routes: Vec<&'a Route>,
}

/// In the order of the file.
pub fn judge(setup: &Setup) -> Vec<Finding> {
    let mut found = setup.findings.clone();
    for (index, plugin) in setup.plugins.iter().enumerate() {
        let configuration = &plugin.configuration;
        found.extend(configuration.findings());
        let Some(filter) = &plugin.filter else { continue };
        found.extend(fail_open(filter).filter(|_| !configuration.is_shadow()));
        let Some(wiring) = configuration.wiring() else { continue };
        let case = Case { configuration, wiring, filter, routes: setup.routes_of(index) };
        found.extend(unchecked_routes(&case));
        found.extend(cluster(&case));
        // A shadow changes no request and holds none back.
        if !case.wiring.is_shadow {
            found.extend(body(&case));
            found.extend(target::judge(&case));
            found.extend(exposure::of_routed_rules(&case));
        }
    }
    found.extend(setup.routes.iter().filter_map(|route| exposure::of_route(route, setup)));
    // One mistake can show on several listeners.
    found.sort();
    found.dedup();
    found
}

impl Case<'_> {
    /// Chooses the words that fit the file.
    fn words<T>(&self, envoy: T, gateway: T) -> T {
        match self.filter.platform {
            Platform::Envoy => envoy,
            Platform::Gateway => gateway,
        }
    }
}

fn fail_open(filter: &Filter) -> Option<Finding> {
    let hint = match filter.platform {
        Platform::Envoy => "use `failure_policy: FAIL_RELOAD` alone",
        Platform::Gateway => "set it to false",
    };
    let problem = "requests would pass unchecked whenever the module fails";
    Some(filter.fail_open.as_ref()?.error(format!("{problem}; {hint}")))
}

fn unchecked_routes(case: &Case) -> Vec<Finding> {
    let place = &case.filter.place;
    if !case.routes.is_empty() {
        let note =
            |route: &&Route| {
                let absent = route.absent.as_ref()?;
                Some(place.note(format!(
                    "{absent} is not in this file, so where it leads was not checked"
                )))
            };
        return case.routes.iter().filter_map(note).collect();
    }
    vec![if case.wiring.is_shadow {
        place.warning(
            "a shadow refuses nothing, and its routes are not in this file; add them, to check that ext_authz guards them",
        )
    } else if case.filter.platform == Platform::Gateway {
        // A policy with a misspelt target is dropped in silence, and then its route has no guard.
        place.warning(
            "it covers no HTTPRoute in this file; fix the target, or add the routes to have them checked",
        )
    } else {
        place.note("it runs on no route in this file, so its routes were not checked")
    }]
}

fn cluster(case: &Case) -> Option<Finding> {
    let (name, place) = (case.wiring.cluster, case.configuration.place("accessControl.cluster"));
    let problem = match &case.filter.cluster {
        Cluster::Sound => return None,
        Cluster::Unknown => {
            return Some(place.note(format!("{name} is not in this file, and was not checked")));
        }
        Cluster::Unusable(why) => why.clone(),
        Cluster::ForwardProxy(it) => {
            let kind = case.words("cluster", "rule");
            format!("{it} leads to the units; name a {kind} that leads to the access-control service")
        }
        Cluster::Missing => case.words(
            format!("there is no cluster {name}; correct the name, or add the cluster"),
            format!("no route, patch or bootstrap here makes {name}; a rule's cluster is httproute/NAMESPACE/ROUTE/rule/INDEX"),
        ),
    };
    let effect = if case.wiring.is_shadow {
        "every check would fail"
    } else {
        "every request would get 503"
    };
    Some(place.error(format!("{effect}: {problem}")))
}

fn body(case: &Case) -> Vec<Finding> {
    const OPTION: &str = "allow_on_headers_stop_iteration";
    let (problem, hint) = case.words(
        (format!("the plugin lacks `{OPTION}: true`"), "add it"),
        (
            format!("no EnvoyPatchPolicy sets {OPTION} on this filter"),
            "add the patch (the chart's `downloads.enabled`)",
        ),
    );
    let finding = |index: &usize| {
        let place = case.configuration.place(&format!("rules[{index}].forwardBody"));
        match case.filter.gets_body {
            Some(true) => None,
            Some(false) => Some(place.error(format!(
                "{problem}, so these requests would get 408; {hint}, or remove this field"
            ))),
            None => Some(place.note(format!("it needs {OPTION}, whose patch is not in this file"))),
        }
    };
    case.wiring.body_rules.iter().filter_map(finding).collect()
}
