//! TLS units, downloads, route policies and the filter on resolved addresses.

use testbed::unit::sha256;
use testbed::{Access, Call, LOOPBACK, Socket, Unit, pod_name};

use crate::manifests::Manifests;
use crate::site::{Site, on_every_version};
use crate::xds::Version;

on_every_version!(
    a_tls_unit_is_reached_and_verified_against_its_own_name,
    without_the_option_a_tls_unit_is_refused,
    with_the_patch_downloads_and_large_uploads_work,
    without_the_option_a_download_is_denied_as_it_is_today,
    without_its_patch_a_download_ends_in_408,
    the_routes_annotation_names_its_policy,
);

fn download(site: &Site) -> Call {
    Call::new("POST", "/api/executions/result/export/local?cuid=1")
        .form(&[("request", "{}"), ("token", &site.token)])
}

async fn a_tls_unit_is_reached_and_verified_against_its_own_name(version: Version) {
    let site = Site::start(version, &["tls.enabled=true"]).await;
    let honest = Unit::start_tls("tls", LOOPBACK, &site.authority, &[&pod_name(1)]).await;
    let misnamed = Unit::start_tls("misnamed", LOOPBACK, &site.authority, &["texera.test"]).await;
    site.service.set_uri(1, format!("https://{}:{}", pod_name(1), honest.addr().port()));
    site.service.set_uri(2, format!("https://{}:{}", pod_name(1), misnamed.addr().port()));
    site.service.grant(1, 2, Access::Write);

    assert_eq!(site.send(&site.statistics()).await.echo().unit, "tls");
    let mut socket = Socket::open(site.envoy.addr(), &site.workflow_socket()).await.unwrap();
    assert!(socket.is_open().await);

    let reply = site.send(&Call::get("/api/pve/pves?cuid=2").bearer(&site.token)).await;
    assert_eq!((reply.status, misnamed.requests()), (503, 0));
}

async fn without_the_option_a_tls_unit_is_refused(version: Version) {
    let site = Site::start(version, &[]).await;
    site.service.set_uri(1, format!("wss://{}", site.unit_address()));

    assert_eq!(site.send(&site.statistics()).await.outcome(), (502, "tls-unavailable"));
    let refusal = Socket::open(site.envoy.addr(), &site.workflow_socket()).await.unwrap_err();
    assert_eq!(refusal.outcome(), (502, "tls-unavailable"));
    assert_eq!(site.unit.requests(), 0);
}

async fn with_the_patch_downloads_and_large_uploads_work(version: Version) {
    let site = Site::start(version, &["downloads.enabled=true"]).await;
    let upload =
        Call::new("POST", "/api/executions/result/export/dataset?cuid=1").bearer(&site.token);

    for call in [download(&site), upload.body(vec![7; 8 << 20])] {
        let echo = site.send(&call).await.echo();
        assert_eq!(echo.header("x-user-id"), Some("1"));
        assert_eq!(echo.body_sha256, sha256(&call.body));
    }
}

async fn without_the_option_a_download_is_denied_as_it_is_today(version: Version) {
    let site = Site::start(version, &[]).await;

    assert_eq!(site.send(&download(&site)).await.status, 403);
}

async fn without_its_patch_a_download_ends_in_408(version: Version) {
    let site = Site::start_with(version, &["downloads.enabled=true"], |it| {
        it.delete_all("EnvoyPatchPolicy")
    })
    .await;

    assert_eq!(site.send(&download(&site)).await.outcome(), (408, "body-timeout"));
    assert_eq!(site.unit.requests(), 0);
}

async fn the_routes_annotation_names_its_policy(version: Version) {
    let values = [
        r#"route.annotations={"gateway.envoyproxy.io/cu-router-policy":"uncached"}"#,
        r#"config.policies.uncached={"allowFor":"0s"}"#,
        "config.routePolicies=true",
    ];
    let site = Site::start(version, &values).await;
    assert_eq!(site.send(&site.statistics()).await.status, 200);

    site.service.revoke(1, 1);

    assert_eq!(site.send(&site.statistics()).await.status, 403);
}

#[tokio::test]
async fn the_manuals_patch_stops_a_name_that_resolves_to_loopback() {
    let page = include_str!("../../docs/security.md");
    let patch = page.split("```").find_map(|block| block.strip_prefix("yaml")).unwrap();
    let site =
        Site::start_with(Version::V1_9, &[], |it| it.0.extend(Manifests::parse(patch).0)).await;

    assert_eq!(site.send(&site.statistics()).await.outcome(), (503, ""));
    assert_eq!((site.service.checks(), site.unit.requests()), (1, 0));
}
