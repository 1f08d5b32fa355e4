//! The first Wasm filter can crash a running Envoy, and the chart keeps that from happening.

use std::os::unix::process::ExitStatusExt;

use crate::harness::{
    Plan, Site, Version, chart, eventually, manual, served_by_cu_router, version,
};

const SIGSEGV: i32 = 11;

async fn unprepared() -> Site {
    Site::start(Plan { start_v8: false, ..Plan::default() }).await
}

async fn assert_serves(site: &Site) {
    assert!(served_by_cu_router(&site.send(&site.statistics()).await.echo()));
}

/// Linux lists `ospke` when the CPU has protection keys and they are turned on.
fn has_protection_keys() -> bool {
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap();
    cpus.split_whitespace().any(|flag| flag == "ospke")
}

#[tokio::test]
async fn the_install_is_refused_until_every_proxy_is_safe() {
    let mut site = unprepared().await;

    if version() != Version::V1_9 {
        let refusal = site.helm("install", &[]).await.unwrap_err();
        assert!(refusal.contains("envoy/gateway/start-v8.yaml"), "{refusal}");
        assert!(refusal.contains(&site.proxies[0].name), "{refusal}");
        assert!(!site.objects().await.contains("cu-router"));

        site.shell(&manual::blocks("texera.md", "Prepare the proxies", "sh")[0]).await.unwrap();
        let before_the_rollout = site.helm("install", &[]).await.unwrap_err();
        assert!(before_the_rollout.contains("old pods"), "{before_the_rollout}");
        site.replace_proxies().await;
    }

    site.deploy(&[r#"proxies.namespace="envoy-gateway-system""#]).await;
    assert_serves(&site).await;
}

/// The reason for the refusal, and the proof that the test above can fail.
#[tokio::test]
async fn without_the_check_an_old_envoy_dies_on_a_cpu_with_protection_keys() {
    let site = unprepared().await;

    site.helm("install", &["proxies.check=false"]).await.unwrap();

    if version() != Version::V1_9 && has_protection_keys() {
        eventually("the proxy dies", async || site.proxies[0].exit().is_some()).await;
        assert_eq!(site.proxies[0].exit().unwrap().signal(), Some(SIGSEGV));
    } else {
        site.settle().await;
        assert_serves(&site).await;
    }
}

#[tokio::test]
async fn a_release_that_already_runs_the_filter_upgrades_with_its_released_values() {
    let mut site = unprepared().await;
    // As after the crash: the proxies start anew, with the filter in their first configuration.
    site.proxies.clear();
    site.helm("install", &["proxies.check=false", "image.retryFetch=false"]).await.unwrap();
    site.until_status("envoyextensionpolicy/cu-router", "Policy has been accepted").await;
    site.replace_proxies().await;
    site.settle().await;

    let image = chart::image(&site.registry.push_another("next"));
    site.deploy(&[chart::RELEASED, &image]).await;

    assert_serves(&site).await;
    assert_eq!(site.kubectl("get envoypatchpolicies --output name").await, "", "it had none");
}

#[tokio::test]
async fn an_upgrade_that_would_load_the_filter_for_the_first_time_is_checked_too() {
    let site = unprepared().await;
    let missing = chart::image(&site.registry.missing_image());
    site.deploy(&["proxies.check=false", &missing]).await;

    let upgrade = site.helm("upgrade", &[]).await;

    let refused = upgrade.as_ref().is_err_and(|it| it.contains("start-v8.yaml"));
    assert_eq!(refused, version() != Version::V1_9, "{upgrade:?}");

    // The manual's way out, which must not give the proxies the filter.
    let hand_back = &manual::blocks("texera.md", "Move back", "sh")[0];
    site.shell(&format!("{} --set proxies.check=false", hand_back.trim_end())).await.unwrap();
    site.settle().await;
    assert!(!served_by_cu_router(&site.send(&site.statistics()).await.echo()));
}
