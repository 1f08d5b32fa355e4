//! The chart's defaults do the main job.

use serde_json::json;
use testbed::{Access, Call, LOOPBACK, Socket, Unit, User, pod_name, until};

use crate::manifests::Manifests;
use crate::site::{STATISTICS, Site, on_every_version};
use crate::xds::Version;

on_every_version!(
    texeras_requests_reach_the_unit_under_a_hostname,
    they_reach_it_without_a_hostname_too,
    a_refused_request_reaches_no_one,
    a_unit_with_no_recorded_uri_is_found_by_its_pods_name,
    a_new_pod_is_reached_once_its_name_resolves,
    the_loopback_rule_sees_the_filters_target,
);

async fn texeras_requests_reach_the_unit_under_a_hostname(version: Version) {
    let site = Site::start(version, &[]).await;
    site.service.ledger().jupyter.insert(1, site.unit_address());
    let calls = [
        site.statistics(),
        Call::new("POST", "/api/executions/result/export/dataset?cuid=1")
            .bearer(&site.token)
            .body("{}"),
        Call::get(format!("/api/pve/system?access-token={}&cuid=1", site.token)),
        Call::new("DELETE", "/api/pve/pves/1").bearer(&site.token),
        Call::get("/jupyter/1/lab"),
    ];
    for call in calls {
        let echo = site.send(&call).await.echo();
        assert_eq!((echo.unit.as_str(), &echo.path), ("unit-1", &call.path));
        assert_eq!(echo.header("host"), Some(&*site.unit_address()));
        assert_eq!(echo.header("x_cu_scheme"), None);
    }

    let mut socket = Socket::open(site.envoy.addr(), &site.workflow_socket()).await.unwrap();
    assert_eq!(socket.echo.header("x-user-computing-unit-access"), Some("WRITE"));
    assert!(socket.is_open().await);

    let checks = site.service.checks();
    assert_eq!(site.send(&site.statistics()).await.echo().header("x-user-id"), Some("1"));
    assert_eq!(site.service.checks(), checks, "the verdict was cached");

    assert_eq!(site.webserver.requests(), 0);
    assert_eq!(site.send(&Call::get("/api/workflow/list")).await.echo().unit, "webserver");
    assert_eq!(site.send(&site.statistics().host("other.test")).await.echo().unit, "webserver");
    assert_eq!(site.service.checks(), checks, "the filter runs on its own route alone");
}

async fn they_reach_it_without_a_hostname_too(version: Version) {
    let site = Site::start_with(version, &[], Manifests::without_hostnames).await;

    let echo = site.send(&site.statistics().host("any.test:8080")).await.echo();

    assert_eq!((echo.unit.as_str(), echo.header("x-user-id")), ("unit-1", Some("1")));
}

async fn a_refused_request_reaches_no_one(version: Version) {
    let site = Site::start(version, &[]).await;

    let stranger = Call::get(STATISTICS).bearer(&User::new(2).token());
    assert_eq!(site.send(&stranger).await.status, 403);
    site.service.grant(1, 2, Access::Write);
    site.service.set_uri(2, site.unit.addr());
    let on_loopback = Call::get("/api/pve/pves?cuid=2").bearer(&site.token);
    assert_eq!(site.send(&on_loopback).await.outcome(), (502, "target-not-allowed"));
    site.service.stop().await;
    assert_eq!(site.send(&site.statistics()).await.outcome(), (503, "access-control-unavailable"));

    assert_eq!(site.unit.requests() + site.webserver.requests(), 0);
}

async fn a_unit_with_no_recorded_uri_is_found_by_its_pods_name(version: Version) {
    let unit = Unit::start("unit-2", LOOPBACK).await;
    let site = Site::start_with(version, &[], |manifests| {
        let policy = manifests.edit("EnvoyExtensionPolicy", "cu-router");
        policy["spec"]["wasm"][0]["config"]["outbounds"][0]["port"] = json!(unit.addr().port());
    })
    .await;
    site.service.ledger().allow_unrecorded = true;
    site.service.grant(1, 2, Access::Read);
    site.dns.set(&pod_name(2), &[unit.addr().ip()]);

    let reply = site.send(&Call::get("/api/pve/pves?cuid=2").bearer(&site.token)).await;

    assert_eq!(reply.echo().unit, "unit-2");
}

async fn a_new_pod_is_reached_once_its_name_resolves(version: Version) {
    let site = Site::start(version, &[]).await;
    site.dns.remove(&pod_name(1));
    assert_eq!(site.send(&site.statistics()).await.status, 503);

    site.dns.set(&pod_name(1), &[LOOPBACK.ip()]);

    until("the unit answers", async || site.send(&site.statistics()).await.status == 200).await;
}

async fn the_loopback_rule_sees_the_filters_target(version: Version) {
    let site = Site::start(version, &[r#"config.targets.allow=[{"host":"127.0.0.1"}]"#]).await;
    site.service.set_uri(1, site.unit.addr());

    let reply = site.send(&site.statistics()).await;

    let status = if version == Version::V1_6 { 200 } else { 403 };
    assert_eq!(reply.outcome(), (status, ""));
}
