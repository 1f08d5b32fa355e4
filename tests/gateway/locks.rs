//! Nothing that a client sends chooses where its request goes.

use serde_json::{Value, json};
use testbed::{Call, Connection, LOOPBACK, Socket, Unit, pod_name};

use crate::manifests::Manifests;
use crate::site::{STATISTICS, Site, on_every_version};
use crate::xds::Version;

on_every_version!(
    without_the_policy_no_request_reaches_a_unit,
    nor_with_the_policy_replaced,
    nor_on_a_listener_from_before_the_install,
    nor_where_underscores_are_allowed_and_the_header_is_removed_early,
    allowing_underscores_alone_opens_the_lock,
    the_filter_overwrites_a_clients_target_and_scheme,
    no_client_reaches_the_service_by_the_callout_route,
);

fn naming_a_target(site: &Site) -> Call {
    Call::get(STATISTICS).header("x-cu-target", site.unit_address())
}

/// Tries each way of naming the unit, and returns the statuses.
async fn name_the_unit(site: &Site) -> Vec<u16> {
    let calls = [
        Call::get(STATISTICS).host(site.unit_address()),
        naming_a_target(site),
        naming_a_target(site).header("x-cu-scheme", "http"),
        naming_a_target(site).header("x_cu_scheme", "http"),
    ];
    let mut statuses = vec![];
    for call in calls {
        statuses.push(site.send(&call).await.status);
        let over_http2 = Connection::http2(site.envoy.addr()).await.try_send(&call).await;
        assert!(!over_http2.is_ok_and(|reply| reply.status == 200));
        assert!(Socket::open(site.envoy.addr(), &call).await.is_err());
    }
    assert_eq!(site.unit.requests(), 0);
    statuses
}

/// With no hostname, so that a client's Host reaches the route too.
fn without_the_policy(manifests: &mut Manifests) {
    manifests.without_hostnames();
    manifests.delete_all("EnvoyExtensionPolicy");
}

fn client_policy(headers: Value) -> Value {
    let target = json!({"kind": "Gateway", "name": "texera-gateway"});
    json!({"kind": "ClientTrafficPolicy", "spec": {"targetRefs": [target], "headers": headers}})
}

async fn without_the_policy_no_request_reaches_a_unit(version: Version) {
    let site = Site::start_with(version, &["tls.enabled=true"], without_the_policy).await;

    assert_eq!(name_the_unit(&site).await, [503, 503, 503, 400]);
}

async fn nor_with_the_policy_replaced(version: Version) {
    let site = Site::start_with(version, &[], |manifests| {
        manifests.without_hostnames();
        let mut older = manifests.edit("EnvoyExtensionPolicy", "cu-router").clone();
        older["spec"]["wasm"].take();
        manifests.0.insert(0, older);
    })
    .await;

    assert_eq!(name_the_unit(&site).await, [503, 503, 503, 400]);
}

async fn nor_on_a_listener_from_before_the_install(version: Version) {
    let site = Site::start_on_the_old_listener(version, Manifests::without_hostnames).await;

    assert_eq!(name_the_unit(&site).await, [503, 503, 503, 400]);
}

#[tokio::test]
async fn on_1_7_that_rests_on_the_entry_rules_circuit_breaker() {
    let site = Site::start_on_the_old_listener(Version::V1_7, |manifests| {
        manifests.without_hostnames();
        manifests.edit("BackendTrafficPolicy", "cu-router-entry")["spec"]["circuitBreaker"].take();
    })
    .await;

    let reply = site.send(&Call::get(STATISTICS).host(site.unit_address())).await;

    assert_eq!(reply.echo().unit, "unit-1");
}

async fn nor_where_underscores_are_allowed_and_the_header_is_removed_early(version: Version) {
    let headers = json!({"withUnderscoresAction": "Allow", "earlyRequestHeaders": {"remove": ["x_cu_scheme"]}});
    let site = Site::start_with(version, &[], |manifests| {
        without_the_policy(manifests);
        manifests.0.push(client_policy(headers));
    })
    .await;

    assert_eq!(name_the_unit(&site).await, [503; 4]);
}

/// The limit that the manual states, and the proof that the tests above can fail.
async fn allowing_underscores_alone_opens_the_lock(version: Version) {
    let site = Site::start_with(version, &[], |manifests| {
        without_the_policy(manifests);
        manifests.0.push(client_policy(json!({"withUnderscoresAction": "Allow"})));
    })
    .await;

    let reply = site.send(&naming_a_target(&site).header("x_cu_scheme", "http")).await;

    assert_eq!(reply.echo().unit, "unit-1");
}

async fn the_filter_overwrites_a_clients_target_and_scheme(version: Version) {
    let site = Site::start_with(version, &["tls.enabled=true"], |manifests| {
        manifests.0.push(client_policy(json!({"withUnderscoresAction": "Allow"})));
    })
    .await;
    let other = Unit::start("other", LOOPBACK).await;
    let target = format!("{}:{}", pod_name(1), other.addr().port());

    for scheme in ["https", "http"] {
        let forged = |call: Call| call.header("x-cu-target", &target).header("x_cu_scheme", scheme);
        let echo = site.send(&forged(site.statistics().header("x-user-id", "2"))).await.echo();
        assert_eq!((echo.unit.as_str(), echo.header("x-user-id")), ("unit-1", Some("1")));
        assert_eq!(site.send(&forged(Call::get(STATISTICS))).await.status, 403);
    }
    assert_eq!(other.requests(), 0);
}

async fn no_client_reaches_the_service_by_the_callout_route(version: Version) {
    let matching = Call::get("/cu-router-callout").header("x_cu_never", "never");
    let site = Site::start(version, &[]).await;
    assert_eq!(site.send(&matching).await.status, 400);
    assert_eq!(site.send(&Call::get("/cu-router-callout")).await.echo().unit, "webserver");
    assert_eq!(site.service.checks(), 0);

    let site = Site::start_with(version, &[], |manifests| {
        manifests.0.push(client_policy(json!({"withUnderscoresAction": "Allow"})));
    })
    .await;
    assert_eq!(site.send(&matching).await.status, 403);
    assert_eq!(site.service.checks(), 0);
}
