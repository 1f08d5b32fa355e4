//! What a file sets up, whether it is written for Envoy or for Envoy Gateway: plugins, the routes
//! that they run on, and their clusters. `envoy/` and `gateway/` fill it in, and `judge/` reads it.

use cu_router::cli::PathMatch;

use crate::configuration::Configuration;
use crate::finding::{Finding, Place};

#[derive(Default)]
pub struct Setup {
    pub plugins: Vec<Plugin>,
    /// One for each listener that a route is on.
    pub routes: Vec<Route>,
    /// What only one platform can get wrong.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Platform {
    Envoy,
    Gateway,
}

/// One place where the filter is configured.
pub struct Plugin {
    pub name: String,
    pub configuration: Configuration,
    /// `None` for a configuration that stands alone.
    pub filter: Option<Filter>,
}

/// How a proxy runs a plugin.
pub struct Filter {
    pub platform: Platform,
    pub place: Place,
    /// The setting that lets requests pass when the module fails.
    pub fail_open: Option<Place>,
    /// Whether it gets the body of a request that it has paused, if the file tells.
    pub gets_body: Option<bool>,
    /// The one for its checks.
    pub cluster: Cluster,
}

pub enum Cluster {
    Sound,
    Missing,
    /// With its name.
    ForwardProxy(String),
    /// With the reason and the fix.
    Unusable(String),
    Unknown,
}

pub struct Route {
    pub platform: Platform,
    /// Such as `rule 0 of HTTPRoute units`.
    pub name: String,
    /// Its HTTPRoute or virtual host.
    pub owner: String,
    pub place: Place,
    /// A request that is matched again stays among the routes with the same one.
    pub listener: String,
    pub hostname: Hostname,
    pub paths: Vec<PathMatch>,
    /// The headers that a request must have, each with its value if only one will do.
    pub required_headers: Vec<(String, Option<String>)>,
    /// In Envoy, all that its match asks beside the path, by header or field, as text.
    pub conditions: Vec<(String, String)>,
    /// Those of `Setup::plugins` that run on it.
    pub plugins: Vec<usize>,
    /// Why cu-router may not run on it, with the fix.
    pub gap: Option<String>,
    pub other_guard: Guard,
    /// How to keep it closed when its policy is gone, if it would not be.
    pub missing_lock: Option<String>,
    pub upstream: Upstream,
    pub target: TargetSource,
    /// Whether it reaches its upstream by TLS, if the file tells.
    pub tls: Option<bool>,
    /// What it refers to that is not in the file.
    pub absent: Option<String>,
}

#[derive(Clone, PartialEq)]
pub enum Hostname {
    Any,
    Named(String),
    Unknown,
}

/// What stands before a route, apart from cu-router. The weakest comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Guard {
    None,
    /// The route is on a listener that has nothing to do with cu-router.
    Unrelated,
    FailOpenExtAuthz,
    /// A filter whose configuration is not in the file.
    Unknown,
    ExtAuthz,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Upstream {
    /// Wherever the request says.
    ForwardProxy,
    Backend,
    /// A name that cannot exist.
    Nowhere,
    /// The route answers by itself, with this status.
    Answer(u16),
    Unknown,
}

/// Where a route takes the upstream's name from.
#[derive(PartialEq)]
pub enum TargetSource {
    Authority,
    Header(String),
    /// A header that the route removes first, so that the client's `:authority` counts.
    RemovedHeader(String),
    Unknown,
}

impl Setup {
    pub fn routes_of(&self, plugin: usize) -> Vec<&Route> {
        self.routes.iter().filter(|route| route.plugins.contains(&plugin)).collect()
    }

    /// With their places in `plugins`. Several listeners often have the same one.
    pub fn distinct_plugins(&self) -> Vec<(usize, &Plugin)> {
        let mut seen = std::collections::HashSet::new();
        let plugins = self.plugins.iter().enumerate().filter(|(_, plugin)| {
            let fingerprint = plugin.configuration.loaded.as_ref().map(|it| it.fingerprint());
            seen.insert((plugin.name.clone(), fingerprint.ok().map(String::from)))
        });
        plugins.collect()
    }
}

impl Route {
    pub fn requires(&self, header: &str, value: &str) -> bool {
        let mut required = self.required_headers.iter();
        required.any(|(name, it)| name.eq_ignore_ascii_case(header) && it.as_deref() == Some(value))
    }

    pub fn is_forward_proxy(&self) -> bool {
        self.upstream == Upstream::ForwardProxy
    }

    /// Whether it may lead to a fixed backend.
    pub fn may_be_ordinary(&self) -> bool {
        matches!(self.upstream, Upstream::Backend | Upstream::Unknown)
    }
}

impl Upstream {
    /// A forward proxy, on a route that may rewrite the host to a fixed name.
    pub fn forward_proxy(fixed_host: Option<&str>) -> Self {
        match fixed_host {
            None => Self::ForwardProxy,
            Some(host) if host.ends_with(".invalid") => Self::Nowhere,
            Some(_) => Self::Backend,
        }
    }
}

impl TargetSource {
    pub fn new<'a>(header: Option<&str>, mut removed: impl Iterator<Item = &'a str>) -> Self {
        match header {
            None => Self::Authority,
            Some(header) if removed.any(|name| name.eq_ignore_ascii_case(header)) => {
                Self::RemovedHeader(header.into())
            }
            Some(header) => Self::Header(header.into()),
        }
    }
}
