//! One rule of an HTTPRoute, and the policies that reach it.

use serde_json::{Value, json};

use super::objects::{Object, Objects, items, names, text};

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub objects: &'a Objects<'a>,
    pub route: Object<'a>,
    pub index: usize,
    pub value: &'a Value,
}

impl<'a> Rule<'a> {
    pub fn all(objects: &'a Objects<'a>) -> impl Iterator<Item = Self> {
        objects.all("HTTPRoute").flat_map(move |route| {
            let rules = items(&route.spec()["rules"]).enumerate();
            rules.map(move |(index, value)| Self { objects, route, index, value })
        })
    }

    pub fn field(self) -> String {
        format!("spec.rules[{}]", self.index)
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

    /// Whether it sends a request wherever a header, `:authority` or another, says.
    pub fn is_forward_proxy(self) -> bool {
        let mut backends = (self.backends().filter(|it| it["kind"] == "Backend"))
            .filter_map(|it| self.objects.resolve("Backend", it, self.route));
        backends.any(|backend| backend.spec()["type"] == "DynamicResolver")
            && self.filters().all(|filter| filter["urlRewrite"]["hostname"].is_null())
    }

    /// The header that it rewrites the host from.
    pub fn host_header(self) -> Option<&'a str> {
        self.extensions().find_map(|spec| spec["urlRewrite"]["hostname"]["header"].as_str())
    }

    /// Whether each of its matches asks for a header that passes the test.
    pub fn needs_header(self, test: impl Fn(&Value) -> bool) -> bool {
        let mut matches = items(&self.value["matches"]).peekable();
        matches.peek().is_some() && matches.all(|it| items(&it["headers"]).any(&test))
    }

    pub fn removes_header(self, header: &str) -> bool {
        let mut removed =
            self.filters().flat_map(|filter| items(&filter["requestHeaderModifier"]["remove"]));
        removed.any(|name| names(name, header))
    }

    /// Its Gateways that are in the file, with each listener that it attaches to.
    pub fn listeners(self) -> impl Iterator<Item = (Object<'a>, &'a Value)> {
        items(&self.route.spec()["parentRefs"]).flat_map(move |parent| {
            let gateway = self.objects.resolve("Gateway", parent, self.route);
            gateway.into_iter().flat_map(move |gateway| {
                let fits = |listener: &Value, own, wanted| {
                    parent.get(wanted).is_none_or(|it| *it == listener[own])
                };
                items(&gateway.spec()["listeners"])
                    .filter(move |listener| {
                        fits(listener, "name", "sectionName") && fits(listener, "port", "port")
                    })
                    .map(move |listener| (gateway, listener))
            })
        })
    }

    pub fn hostname(self) -> Option<&'a str> {
        let of_listeners = self.listeners().map(|(_, listener)| &listener["hostname"]);
        items(&self.route.spec()["hostnames"]).chain(of_listeners).find_map(Value::as_str)
    }

    /// For each listener, the policies of a kind that compete for the rule there; the oldest wins.
    ///
    /// The most specific level replaces the rest, unless it merges and leaves `field` unset.
    pub fn policies(self, kind: &'static str, field: &str) -> Vec<Vec<Object<'a>>> {
        let on_route = [text(&self.value["name"]), ""]
            .map(|section| self.objects.attached(kind, self.route, section));
        let inherits = |policy: &Object| {
            !policy.spec()["mergeType"].is_null() && policy.spec()[field].is_null()
        };
        let settle = |on_gateway: [Vec<Object<'a>>; 2]| {
            let mut levels = on_route.iter().cloned().chain(on_gateway);
            levels.find(|level| !level.iter().all(inherits)).unwrap_or_default()
        };
        self.gateway_policies(kind).into_iter().map(settle).collect()
    }

    /// For each listener, the policies on it and those on its whole Gateway. The Gateway itself
    /// need not be in the file.
    pub fn gateway_policies(self, kind: &'static str) -> Vec<[Vec<Object<'a>>; 2]> {
        let at = |gateway, section| {
            [section, ""].map(|section| self.objects.attached(kind, gateway, section))
        };
        let mut found: Vec<_> =
            self.listeners().map(|(gateway, it)| at(gateway, text(&it["name"]))).collect();
        for parent in items(&self.route.spec()["parentRefs"]) {
            if self.objects.resolve("Gateway", parent, self.route).is_none() {
                let namespace = parent["namespace"].as_str().unwrap_or(self.route.namespace());
                let value = json!({"kind": "Gateway", "metadata": {"name": parent["name"], "namespace": namespace}});
                let gateway = Object { value: &value, ..self.route };
                let sections = [text(&parent["sectionName"]), ""];
                found.push(sections.map(|section| self.objects.attached(kind, gateway, section)));
            }
        }
        if found.is_empty() {
            found.push(Default::default());
        }
        found
    }
}

impl std::fmt::Display for Rule<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "rule {} of {}", self.index, self.route)
    }
}
