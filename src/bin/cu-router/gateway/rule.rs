//! One rule of an HTTPRoute, and the policies that reach it.

use serde_json::{Value, json};

use super::objects::{Object, Objects, items, text};
use crate::finding::Place;

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub objects: &'a Objects<'a>,
    pub route: Object<'a>,
    pub index: usize,
    pub value: &'a Value,
}

/// Where a route attaches. The Gateway itself need not be in the file.
#[derive(Clone, Copy, Default)]
pub struct Listener<'a> {
    pub gateway: Option<Object<'a>>,
    pub gateway_name: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub hostname: Option<&'a str>,
}

impl<'a> Rule<'a> {
    pub fn all(objects: &'a Objects<'a>) -> impl Iterator<Item = Self> {
        objects.all("HTTPRoute").flat_map(move |route| {
            let rules = items(&route.spec()["rules"]).enumerate();
            rules.map(move |(index, value)| Self { objects, route, index, value })
        })
    }

    pub fn place(self) -> Place {
        self.route.place(&format!("spec.rules[{}]", self.index))
    }

    pub fn backends(self) -> impl Iterator<Item = &'a Value> + Clone {
        items(&self.value["backendRefs"])
    }

    pub fn filters(self) -> impl Iterator<Item = &'a Value> {
        items(&self.value["filters"])
    }

    /// The specs of the HTTPRouteFilters that it uses.
    pub fn extensions(self) -> impl Iterator<Item = &'a Value> {
        let found = move |filter: &Value| {
            self.objects.resolve("HTTPRouteFilter", &filter["extensionRef"], self.route)
        };
        self.filters().filter_map(found).map(Object::spec)
    }

    /// Its DynamicResolver Backend, if it has one.
    pub fn resolver(self) -> Option<Object<'a>> {
        let mut backends = (self.backends().filter(|it| it["kind"] == "Backend"))
            .filter_map(|it| self.objects.resolve("Backend", it, self.route));
        backends.find(|backend| backend.spec()["type"] == "DynamicResolver")
    }

    /// The status, if it answers by itself.
    pub fn own_answer(self) -> Option<u16> {
        let redirects = self.filters().filter(|filter| filter["type"] == "RequestRedirect");
        let redirects = redirects.map(|filter| (&filter["requestRedirect"], 302));
        let direct = self.extensions().filter_map(|spec| Some((spec.get("directResponse")?, 200)));
        let (answer, default) = redirects.chain(direct).next()?;
        Some(answer["statusCode"].as_u64().map_or(default, |status| status as u16))
    }

    /// The header that it rewrites the host from.
    pub fn host_header(self) -> Option<&'a str> {
        self.extensions().find_map(|spec| spec["urlRewrite"]["hostname"]["header"].as_str())
    }

    /// The header matches that all its matches have.
    pub fn required_headers(self) -> impl Iterator<Item = &'a Value> {
        let matches = &self.value["matches"];
        items(&matches[0]["headers"]).filter(move |header| {
            items(matches).all(|other| items(&other["headers"]).any(|it| it == *header))
        })
    }

    /// Never none: a route that attaches nowhere is judged as if it did.
    pub fn listeners(self) -> Vec<Listener<'a>> {
        let mut found = Vec::new();
        for parent in items(&self.route.spec()["parentRefs"]) {
            let whole = Listener {
                gateway: self.objects.resolve("Gateway", parent, self.route),
                gateway_name: text(&parent["name"]),
                namespace: parent["namespace"].as_str().unwrap_or(self.route.namespace()),
                name: text(&parent["sectionName"]),
                hostname: None,
            };
            let Some(gateway) = whole.gateway else {
                found.push(whole);
                continue;
            };
            for listener in items(&gateway.spec()["listeners"]) {
                let fits = |own: &str, wanted: &str| {
                    parent.get(wanted).is_none_or(|it| *it == listener[own])
                };
                if fits("name", "sectionName") && fits("port", "port") {
                    let (name, hostname) = (text(&listener["name"]), listener["hostname"].as_str());
                    found.push(Listener { name, hostname, ..whole });
                }
            }
        }
        if found.is_empty() {
            found.push(Listener::default());
        }
        found
    }

    /// The policies of a kind that compete for the rule on a listener; the oldest wins.
    ///
    /// The most specific level replaces the rest, unless it merges and leaves `field` unset.
    pub fn policies(self, listener: Listener, kind: &'static str, field: &str) -> Vec<Object<'a>> {
        let on_route = [text(&self.value["name"]), ""]
            .map(|section| self.objects.attached(kind, self.route, section));
        let inherits = |policy: &Object| {
            !policy.spec()["mergeType"].is_null() && policy.spec()[field].is_null()
        };
        let mut levels = on_route.into_iter().chain(self.gateway_policies(listener, kind));
        levels.find(|level| !level.iter().all(inherits)).unwrap_or_default()
    }

    /// The policies on the listener, and those on its whole Gateway.
    pub fn gateway_policies(self, listener: Listener, kind: &'static str) -> [Vec<Object<'a>>; 2] {
        let metadata = json!({"name": listener.gateway_name, "namespace": listener.namespace});
        let absent = json!({"kind": "Gateway", "metadata": metadata});
        let gateway = listener.gateway.unwrap_or(Object { value: &absent, ..self.route });
        [listener.name, ""].map(|section| self.objects.attached(kind, gateway, section))
    }
}

impl std::fmt::Display for Rule<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rule {} of {}", self.index, self.route)
    }
}
