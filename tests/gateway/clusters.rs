//! Changes that replace the units' clusters, which can crash an Envoy before 1.39.

use testbed::Socket;

use crate::harness::{ForwardProxyClusters, Plan, Site, Traffic, chart, manual};

const CONNECT_TIMEOUT: &str = r#"traffic.timeout.tcp.connectTimeout="1s""#;

#[tokio::test]
async fn only_the_changes_that_the_manual_names_disturb_the_units_clusters() {
    let mut site = Site::start(Plan::default()).await;
    site.deploy(&[]).await;
    let (next, missing) = (site.registry.push_another("next"), site.registry.missing_image());
    let (next, missing) = (chart::image(&next), chart::image(&missing));
    let limit =
        r#"traffic.rateLimit={"local":{"rules":[{"limit":{"requests":9,"unit":"Second"}}]}}"#;
    let harmless = [
        &next,
        r#"config.defaults.allowFor="5s""#,
        r#"traffic.timeout.http.requestTimeout="1h""#,
        limit,
        r#"texera.jupyterBasePath="/notebooks""#,
        r#"extraTargets=[{"host":"gpu1.lab.example"}]"#,
        "accessControl.port=9097",
        "downloads.enabled=true",
        chart::TRIAL,
    ];

    let clusters = ForwardProxyClusters::of(&site).await;
    for values in [&harmless[..], &[&missing], &[]] {
        site.deploy(values).await;
    }
    site.restart_controller().await;
    site.settle().await;
    assert_eq!(clusters.disturbed(&site).await, [].into());

    let annotation = r#"route.annotations={"gateway.envoyproxy.io/cu-router-policy":"strict"}"#;
    for values in [&[CONNECT_TIMEOUT][..], &[CONNECT_TIMEOUT, annotation], &[chart::SHADOW]] {
        let clusters = ForwardProxyClusters::of(&site).await;
        site.deploy(values).await;
        let disturbed = clusters.disturbed(&site).await;
        assert!(disturbed.contains("httproute/texera/cu-router/rule/0"), "{values:?}");
    }
}

#[tokio::test]
async fn the_manuals_steps_change_them_while_they_are_idle_and_cost_no_request_or_socket() {
    let site = Site::start(Plan { drain_seconds: 30, ..Plan::default() }).await;
    site.write_values().await;
    site.shell(r#"helm install cu-router envoy/chart -n "$NS" -f values.yaml"#).await.unwrap();
    site.settle().await;
    site.drained().await;
    site.merge_values("traffic: {timeout: {tcp: {connectTimeout: 1s}}}");

    let mut on_the_old_cluster = Socket::open(site.http(), &site.workflow_socket()).await.unwrap();

    let mut seen = Vec::new();
    for commands in manual::blocks("envoy-gateway.md", "Changes that can crash a proxy", "sh") {
        let traffic = Traffic::start(&site).await;
        site.shell(&commands).await.unwrap();
        let report = traffic.finish(&site).await;

        assert!(report.everyone.errors.is_empty() && report.trial.errors.is_empty(), "{report:?}");
        assert_eq!(report.dropped_sockets, 0);
        let changed = !report.disturbed_clusters.is_empty();
        seen.push((changed, report.everyone.by_cu_router > 0));
    }
    assert_eq!(seen, [(false, true), (true, false), (false, true)]);
    assert!(on_the_old_cluster.is_open().await);
}
