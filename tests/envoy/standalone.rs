//! What `envoy/standalone.yaml` promises beyond the filter.

use testbed::envoy::{binary, each_dns_cache};

use crate::harness::*;

/// Puts back the file's own plugin configuration.
fn own_configuration(bootstrap: &mut Standalone) {
    let shipped = Standalone(yaml("envoy/standalone.yaml")).configuration();
    bootstrap.configure(&overlay(shipped, json!({"defaults": {"timeout": "50s"}})));
}

fn module_path(bootstrap: &mut Standalone) -> &mut Value {
    &mut bootstrap.plugin()["vm_config"]["code"]["local"]["filename"]
}

#[test]
fn envoy_accepts_the_file_as_it_stands() {
    // Its path to the module is relative, so Envoy runs in a folder that has the module there.
    let folder = tempfile::tempdir().unwrap();
    let mut shipped = Standalone(yaml("envoy/standalone.yaml"));
    let expected = folder.path().join(module_path(&mut shipped).as_str().unwrap());
    std::fs::create_dir_all(expected.parent().unwrap()).unwrap();
    std::fs::copy(module(), expected).unwrap();

    let validation = std::process::Command::new(binary())
        .args(["--mode", "validate", "--config-path"])
        .arg(root().join("envoy/standalone.yaml"))
        .current_dir(&folder)
        .output()
        .unwrap();

    let log = String::from_utf8_lossy(&validation.stderr);
    assert!(validation.status.success() && !log.contains("eprecated"), "{log}");
}

#[tokio::test]
async fn its_own_configuration_serves_sockets_downloads_and_large_uploads_with_no_route_timeout() {
    let stack = start_edited(json!({}), |bootstrap| {
        own_configuration(bootstrap);
        // Envoy then tells the unit of any timeout.
        bootstrap.filter("envoy.filters.http.router")["typed_config"]["suppress_envoy_headers"] =
            json!(false);
    })
    .await;
    let export =
        Call::new("POST", "/api/executions/result/export/dataset?cuid=1").bearer(&token(1));

    assert!(stack.socket(&workflow_socket(1, 1)).await.is_open().await);
    assert_eq!(stack.unit(&download(1, 1)).await, "unit-1");
    let echo = stack.echo(&export.body(vec![7; 5_000_000])).await;
    assert_eq!(
        (echo.body_length, echo.header("x-envoy-expected-rq-timeout-ms")),
        (5_000_000, None)
    );
}

#[tokio::test]
async fn a_name_that_resolves_to_loopback_is_refused_though_a_listed_address_is_not() {
    let allow =
        json!([{"host": "*.svc.cluster.local"}, {"cidr": "127.0.0.1/32"}, {"cidr": "::1/128"}]);
    let stack = start_edited(json!({"targets": {"allow": allow}}), |bootstrap| {
        let mut shipped = Standalone(yaml("envoy/standalone.yaml"));
        *bootstrap.filter("resolved-address-guard") =
            shipped.filter("resolved-address-guard").take();
    })
    .await;
    let (v4, v6) = (&stack.units[0], &Unit::start("six", LOOPBACK_V6).await);
    let mapped = std::net::Ipv4Addr::LOCALHOST.to_ipv6_mapped();
    stack.dns.set("mapped.svc.cluster.local", &[mapped.into()]);

    for uri in [
        stack.name("four.svc.cluster.local", v4),
        stack.name("six.svc.cluster.local", v6),
        format!("mapped.svc.cluster.local:{}", v4.addr().port()),
    ] {
        let call = stack.recorded_as(uri);
        assert_eq!(stack.expect(&call, (403, "")).await.text(), "RBAC: access denied");
        assert_eq!(Socket::open(stack.addr(), &call).await.unwrap_err().status, 403);
    }
    assert_eq!(v4.requests() + v6.requests(), 0);

    for unit in [v4, v6] {
        stack.expect(&stack.recorded_as(unit.addr()), ALLOWED).await;
    }
}

#[tokio::test]
async fn the_commented_address_filter_drops_loopback_from_1_39_and_stops_an_older_envoy() {
    let file = std::fs::read_to_string(root().join("envoy/standalone.yaml")).unwrap();
    let comment = file.lines().skip_while(|line| !line.contains("# resolved_address_filter:"));
    let lines: Vec<_> =
        comment.map_while(|line| line.strip_prefix(&" ".repeat(24))?.strip_prefix("# ")).collect();
    let setting: Value = serde_saphyr::from_str(&lines.join("\n")).unwrap();
    let stack = start_edited(json!({}), Standalone::without_resolving_filters).await;
    stack.expect(&statistics(1, 1), ALLOWED).await;

    let mut bootstrap = stack.bootstrap.0.clone();
    each_dns_cache(&mut bootstrap, &|cache| json_patch::merge(cache, &setting));
    let filtering = Launch::new(bootstrap).dns(stack.dns.addr()).try_start().await;

    if stack.envoy.version().await >= (1, 39) {
        assert_eq!(statistics(1, 1).send(filtering.unwrap().addr()).await.outcome(), UNREACHABLE);
        assert_eq!((stack.service.checks(), stack.requests_at_units()), (2, 1));
    } else {
        assert!(filtering.err().unwrap().contains("resolved_address_filter"));
    }
}

#[tokio::test]
async fn a_name_that_did_not_resolve_is_soon_tried_again() {
    let stack = start(json!({})).await;
    stack.dns.remove(&pod_name(1));
    stack.expect(&statistics(1, 1), UNREACHABLE).await;

    stack.name(&pod_name(1), &stack.units[0]);

    // Envoy's default would wait a minute.
    let call = statistics(1, 1);
    tokio::time::timeout(PATIENCE / 2, stack.eventually(&call, ALLOWED)).await.unwrap();
}

#[tokio::test]
async fn there_is_room_for_more_units_and_connections_than_envoys_default_of_1024() {
    let stack = start(json!({})).await;
    let any = stack.name("*.pool.svc.cluster.local", &stack.units[0]);
    let mut sockets = Vec::new();

    for n in 0..1100 {
        sockets.push(stack.socket(&stack.recorded_as(any.replace('*', &format!("n{n}")))).await);
    }

    assert_eq!(stack.envoy.stat("dns_cache.units.num_hosts").await, 1100);
    assert_eq!(stack.envoy.stat("cluster.units.upstream_cx_active").await, 1100);
}

#[tokio::test]
async fn after_a_trap_requests_are_refused_until_the_module_is_reloaded() {
    // Nothing is known to make cu-router trap, so a module that does stands in for it.
    let folder = tempfile::tempdir().unwrap();
    let trapping = folder.path().join("trapping.wasm");
    module(); // Adds the target.
    let build = std::process::Command::new("rustc")
        .args(["-O", "--crate-type=cdylib", "--target=wasm32-wasip1", "-o"])
        .args([&trapping, &root().join("tests/envoy/fixtures/trapping.rs")])
        .current_dir(root())
        .status();
    assert!(build.unwrap().success());
    let mut stack = start_edited(json!({}), |b| *module_path(b) = json!(trapping)).await;
    stack.envoy.may_trap = true;
    let worker = Connection::http2(stack.addr()).await;
    let call = Call::get("/").host(stack.units[0].addr());

    assert_eq!(worker.send(&call.clone().body("trap")).await.status, 503);
    assert_eq!(stack.requests_at_units(), 0);

    until("the module is back", async || worker.send(&call).await.status == 200).await;
}
