//! Texera and the chart, on the Envoy that a version of Envoy Gateway runs.

use serde_json::Value;
use testbed::envoy::fetch;
use testbed::{
    Access, Authority, Call, Dns, Envoy, LOOPBACK, Launch, Reply, Service, Unit, User, pod_name,
};

use crate::manifests::{Manifests, TEXERA, render};
use crate::xds::{self, Version};

pub const STATISTICS: &str = "/api/executions/7/stats/8?cuid=1";

/// The listeners have the hostname `texera.test`. User 1 may write to unit 1, which is recorded
/// under its pod's name. Any other host is served by the catch-all of an unrelated site.
pub struct Site {
    pub envoy: Envoy,
    pub service: Service,
    pub dns: Dns,
    pub unit: Unit,
    pub webserver: Unit,
    pub authority: Authority,
    pub token: String,
}

impl Site {
    pub async fn start(version: Version, values: &[&str]) -> Self {
        Self::start_with(version, values, |_| {}).await
    }

    pub async fn start_with(
        version: Version,
        values: &[&str],
        edit: impl FnOnce(&mut Manifests),
    ) -> Self {
        Self::launch(version, values, edit, |_| {}).await
    }

    /// The chart's routes and clusters under the filters that Texera had before. So it is for a
    /// connection that is draining, and for all if Envoy rejects the new listener.
    pub async fn start_on_the_old_listener(
        version: Version,
        edit: impl FnOnce(&mut Manifests),
    ) -> Self {
        let filters = "/static_resources/listeners/0/default_filter_chain/filters/0/typed_config/http_filters";
        let old = xds::bootstrap(version, &Manifests::parse(TEXERA), "");
        let keep_old = |new: &mut Value| {
            *new.pointer_mut(filters).unwrap() = old.pointer(filters).unwrap().clone()
        };
        Self::launch(version, &[], edit, keep_old).await
    }

    async fn launch(
        version: Version,
        values: &[&str],
        edit: impl FnOnce(&mut Manifests),
        edit_bootstrap: impl FnOnce(&mut Value),
    ) -> Self {
        let service = Service::start(LOOPBACK).await;
        let dns = Dns::start(LOOPBACK).await;
        let unit = Unit::start("unit-1", LOOPBACK).await;
        let webserver = Unit::start("webserver", LOOPBACK).await;
        for name in ["*.texera.svc.cluster.local", &pod_name(1)] {
            dns.set(name, &[LOOPBACK.ip()]);
        }
        service.set_uri(1, format!("{}:{}", pod_name(1), unit.addr().port()));
        service.grant(1, 1, Access::Write);

        let texera = TEXERA
            .replace("port: 9096", &format!("port: {}", service.addr().port()))
            .replace("port: 8080", &format!("port: {}", webserver.addr().port()));
        let port = format!("accessControl.port={}", service.addr().port());
        // The units listen on any free port.
        let allow = r#"config.targets.allow=[{"host":"*.svc.cluster.local"}]"#;
        let chart = render(&[&[port.as_str(), allow], values].concat());
        let mut manifests = Manifests::parse(&(texera + &chart));
        edit(&mut manifests);

        let authority = Authority::generate();
        let mut bootstrap = xds::bootstrap(version, &manifests, &authority.pem());
        edit_bootstrap(&mut bootstrap);
        let envoy =
            Launch::new(bootstrap).binary(fetch(version.envoy())).dns(dns.addr()).start().await;
        Self { envoy, service, dns, unit, webserver, authority, token: User::new(1).token() }
    }

    pub async fn send(&self, call: &Call) -> Reply {
        call.send(self.envoy.addr()).await
    }

    /// User 1 asking unit 1 for statistics.
    pub fn statistics(&self) -> Call {
        Call::get(STATISTICS).bearer(&self.token)
    }

    /// User 1 opening the workflow socket of unit 1.
    pub fn workflow_socket(&self) -> Call {
        Call::get(format!("/wsapi/workflow-websocket?wid=7&cuid=1&access-token={}", self.token))
    }

    /// Where unit 1 listens, as a client who knew it would write it.
    pub fn unit_address(&self) -> String {
        format!("{}:{}", pod_name(1), self.unit.addr().port())
    }
}

/// Makes each `async fn(Version)` a test on every version.
macro_rules! on_every_version {
    ($($story:ident),+ $(,)?) => {$(
        mod $story {
            use crate::xds::Version;

            #[tokio::test]
            async fn on_1_6() { super::$story(Version::V1_6).await }
            #[tokio::test]
            async fn on_1_7() { super::$story(Version::V1_7).await }
            #[tokio::test]
            async fn on_1_9() { super::$story(Version::V1_9).await }
        }
    )+};
}
pub(crate) use on_every_version;
