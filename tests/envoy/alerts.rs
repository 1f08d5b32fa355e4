//! `envoy/alerts.yaml` against what the standalone configuration exports.

use regex_lite::Regex;

use crate::harness::*;

#[tokio::test]
async fn every_metric_and_label_that_an_alert_uses_is_exported() {
    let stack = start(json!({})).await;
    stack.expect(&statistics(1, 1), ALLOWED).await;
    stack.service.stop().await;
    stack.expect(&statistics(2, 2), UNAVAILABLE).await;
    let all_there = |text: String| text.contains("outcome=") && text.contains("duration_ms_bucket");
    until("the metrics are published", async || all_there(stack.prometheus().await)).await;
    let exported = stack.prometheus().await;
    let metric = Regex::new(r"cu_router_\w+").unwrap();
    let label = Regex::new(r"\b(rule|outcome|cause|cluster|le)\b").unwrap();

    let alerts = yaml("envoy/alerts.yaml");
    for alert in alerts["groups"][0]["rules"].as_array().unwrap() {
        let expression = alert["expr"].as_str().unwrap();
        assert!(metric.is_match(expression), "{expression}");
        for name in metric.find_iter(expression).map(|found| found.as_str()) {
            let sample = exported.lines().find(|line| line.starts_with(&format!("{name}{{")));
            let sample = sample.unwrap_or_else(|| panic!("{name} is not among\n{exported}"));
            for label in label.find_iter(expression).map(|found| found.as_str()) {
                assert!(sample.contains(&format!("{label}=\"")), "{sample} lacks {label}");
            }
        }
    }
}
