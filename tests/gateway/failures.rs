//! Each failure has the symptom that docs/envoy-gateway.md gives, and its way out works.

use testbed::{Call, Socket};

use crate::harness::{Plan, Site, chart, eventually, manual, served_by_cu_router};

const BAD_CONFIGURATION: &str = r#"config.defaults.allowFor="10""#;
const POLICY: &str = "envoyextensionpolicy/cu-router";
const ROLL_BACK: &str = r#"helm rollback cu-router -n "$NS""#;

async fn assert_serves(site: &Site) {
    assert!(served_by_cu_router(&site.send(&site.statistics()).await.echo()));
}

/// The units' paths get this status with no reason, and the rest of the site works.
async fn assert_units_are_down(site: &Site, status: u16) {
    let arrived = site.units[0].requests();
    assert_eq!(site.send(&site.statistics()).await.outcome(), (status, ""));
    let refusal = Socket::open(site.http(), &site.workflow_socket()).await.unwrap_err();
    assert_eq!(refusal.outcome(), (if status == 500 { 403 } else { status }, ""));
    assert_eq!(site.units[0].requests(), arrived);
    assert_eq!(site.send(&Call::get("/")).await.echo().unit, "webserver");
}

#[tokio::test]
async fn a_rejected_configuration_leaves_running_proxies_on_the_old_one_and_new_proxies_down() {
    let mut site = Site::start(Plan::default()).await;
    site.deploy(&[]).await;

    site.deploy(&[BAD_CONFIGURATION]).await;

    site.until_status(POLICY, "Policy has been accepted").await;
    assert!(site.proxies[0].log().contains("configuration rejected: defaults.allowFor"));
    assert!(site.proxies[0].stat("^listener_manager.lds.update_rejected$").await > 0);
    assert_serves(&site).await;

    site.replace_proxies().await;
    assert_units_are_down(&site, 503).await;

    site.shell(ROLL_BACK).await.unwrap();
    site.settle().await;
    assert_serves(&site).await;
}

#[tokio::test]
async fn a_rejected_configuration_with_a_new_image_takes_the_units_down_until_a_rollback() {
    let site = Site::start(Plan::default()).await;
    site.deploy(&[]).await;

    site.deploy(&[BAD_CONFIGURATION, &chart::image(&site.registry.push_another("next"))]).await;

    assert_units_are_down(&site, 503).await;
    assert!(site.proxies[0].log().contains("configuration rejected: defaults.allowFor"));
    site.shell(ROLL_BACK).await.unwrap();
    site.settle().await;
    assert_serves(&site).await;
}

/// Envoy Gateway names its module server under `cluster.local`, whatever the cluster's domain, so on
/// this site the proxies cannot fetch the module.
async fn install_under_another_domain(value: &str) -> Site {
    let site = Site::start(Plan { domain: "k8s.lab.example", ..Plan::default() }).await;
    let units = r#"extraTargets=[{"host":"*.cluster.local"}]"#;
    site.helm("install", &[r#"clusterDomain="k8s.lab.example""#, units, value]).await.unwrap();
    site
}

#[tokio::test]
async fn a_failed_fetch_of_the_module_is_retried() {
    let site = install_under_another_domain("image.retryFetch=true").await;
    let failed = "^cluster.wasm_cluster.upstream_cx_none_healthy$";
    eventually("three tries have failed", async || site.proxies[0].stat(failed).await >= 3).await;

    site.name_controller("cluster.local");

    site.settle().await;
    assert_serves(&site).await;
}

#[tokio::test]
async fn a_fetch_that_is_given_up_takes_the_units_down_until_the_proxies_restart() {
    let mut site = install_under_another_domain("image.retryFetch=false").await;

    site.settle().await;

    site.until_status(POLICY, "Policy has been accepted").await;
    assert_units_are_down(&site, 503).await;
    assert!(site.proxies[0].stat("^wasm.remote_load_fetch_failures$").await > 0);

    site.name_controller("cluster.local");
    let resolved = "^cluster.wasm_cluster.membership_healthy$";
    eventually("the name resolves", async || site.proxies[0].stat(resolved).await > 0).await;
    assert_units_are_down(&site, 503).await;
    site.replace_proxies().await;
    assert_serves(&site).await;
}

/// With downloads, whose patch must not stop the updates that `settle` waits for.
#[tokio::test]
async fn a_controller_that_restarts_without_the_registry_answers_500_until_it_pulls_again() {
    let mut site = Site::start(Plan::default()).await;
    site.deploy(&["downloads.enabled=true"]).await;
    site.registry.stop();
    site.settle().await;
    assert_serves(&site).await;

    site.restart_controller().await;

    site.until_status(POLICY, "connection refused").await;
    site.settle().await;
    assert_units_are_down(&site, 500).await;

    site.shell(&manual::blocks("texera.md", "Move back", "sh")[0]).await.unwrap();
    site.settle().await;
    assert!(!served_by_cu_router(&site.send(&site.statistics()).await.echo()));

    site.registry.restart().await;
    site.restart_controller().await;
    site.deploy(&["downloads.enabled=true"]).await;
    assert_serves(&site).await;
    assert_eq!(site.send(&site.download()).await.status, 200);
}
