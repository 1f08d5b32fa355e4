//! A standalone Envoy that gets the filter while it runs: `envoy/ecds.yaml` and `envoy/start-v8.yaml`.

use std::fs;

use tempfile::TempDir;

use crate::harness::*;

const ECDS: &str = "envoy/ecds.yaml";
const ECDS_STATS: &str = "extension_config_discovery.http_filter.cu-router";

/// The file that Envoy watches.
pub struct Watched(pub TempDir);

impl Watched {
    pub fn new(contents: &Value) -> Self {
        let watched = Self(tempfile::tempdir().unwrap());
        fs::create_dir(watched.0.path().join("envoy")).unwrap();
        watched.replace(contents);
        watched
    }

    pub fn replace(&self, contents: &Value) {
        let draft = self.0.path().join("draft");
        fs::write(&draft, contents.to_string()).unwrap();
        fs::rename(draft, self.0.path().join(ECDS)).unwrap();
    }

    /// Replaces the filter's entry with the one that the manual gives.
    fn subscribe(&self, bootstrap: &mut Standalone) {
        let manual = fs::read_to_string(root().join("docs/standalone.md")).unwrap();
        let entry = manual.split("```").find(|block| block.contains("config_discovery:")).unwrap();
        let entry = entry.replace(ECDS, self.0.path().join(ECDS).to_str().unwrap());
        let mut entries: Value = serde_saphyr::from_str(entry.trim_start_matches("yaml")).unwrap();
        *bootstrap.filter("cu-router") = entries[0].take();
    }
}

/// `envoy/ecds.yaml` with the built module and this configuration.
pub fn resource(changes: Value) -> Value {
    let mut file = yaml(ECDS);
    let plugin = &mut file["resources"][0]["typed_config"]["config"];
    plugin["vm_config"]["code"]["local"]["filename"] = json!(module());
    plugin["configuration"]["value"] = json!(config(changes).to_string());
    file
}

fn with_remedy(launch: Launch) -> Launch {
    let remedy = fs::read_to_string(root().join("envoy/start-v8.yaml")).unwrap();
    launch.args(["--config-yaml", &remedy])
}

fn without_remedy(launch: Launch) -> Launch {
    launch.wrapper(["sh", "-c", r#"ulimit -c 0; exec "$@""#, "sh"])
}

/// Whether an Envoy that gets its first Wasm filter unprepared is known to crash here.
async fn would_crash(envoy: &Envoy) -> bool {
    // `ospke` says that the CPU has protection keys and that the kernel uses them.
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    cpu.split_whitespace().any(|flag| flag == "ospke") && envoy.version().await < (1, 39)
}

/// Waits until the filter serves on both workers, or until Envoy has crashed if it is to.
async fn settle(stack: &mut Stack, crashes: bool) {
    if crashes {
        stack.envoy.may_trap = true;
        until("Envoy crashes", async || !stack.envoy.is_running()).await;
        assert!(stack.envoy.log().contains("Segmentation fault"));
        return;
    }
    stack.eventually(&statistics(1, 1), ALLOWED).await;
    let workers = [Connection::http2(stack.addr()).await, Connection::http2(stack.addr()).await];
    for worker in workers {
        until("the worker serves", async || worker.send(&statistics(1, 1)).await.status == 200)
            .await;
    }
}

async fn first_filter_by_lds(remedy: bool) {
    let mut filtered = Value::Null;
    let unfiltered = |bootstrap: &mut Standalone| {
        filtered = bootstrap.listener().clone();
        bootstrap.filters().retain(|filter| filter["name"] != "cu-router");
    };
    let how = if remedy { with_remedy } else { without_remedy };
    let mut stack = launch(config(json!({})), unfiltered, |launch| how(launch.dynamic())).await;
    let crashes = !remedy && would_crash(&stack.envoy).await;

    stack.envoy.offer_listeners(&[filtered]);

    if !crashes {
        // A connection to the old listener would never see the filter.
        stack.envoy.until_stat("listener_manager.listener_in_place_updated", 1).await;
        stack.envoy.until_stat("listener_manager.total_listeners_warming", 0).await;
    }
    settle(&mut stack, crashes).await;
}

async fn first_filter_by_ecds(remedy: bool) {
    let watched = Watched::new(&json!({"resources": []}));
    let how = if remedy { with_remedy } else { without_remedy };
    let mut stack = launch(config(json!({})), |b| watched.subscribe(b), how).await;
    let crashes = !remedy && would_crash(&stack.envoy).await;
    stack.expect(&statistics(1, 1), (500, "")).await;

    watched.replace(&resource(json!({})));

    settle(&mut stack, crashes).await;
}

#[tokio::test]
async fn with_v8_started_early_the_first_wasm_filter_can_come_by_lds_or_ecds() {
    first_filter_by_lds(true).await;
    first_filter_by_ecds(true).await;
}

#[tokio::test]
async fn without_that_only_an_envoy_before_1_39_on_a_cpu_with_protection_keys_crashes() {
    first_filter_by_lds(false).await;
    first_filter_by_ecds(false).await;
}

#[test]
fn the_ecds_file_holds_the_filter_of_the_standalone_file() {
    let mut standalone = Standalone(yaml("envoy/standalone.yaml"));

    assert_eq!(
        yaml(ECDS)["resources"][0]["typed_config"],
        standalone.filter("cu-router")["typed_config"]
    );
}

pub async fn start_by_ecds(watched: &Watched) -> Stack {
    launch(
        config(json!({})),
        |bootstrap| watched.subscribe(bootstrap),
        |launch| {
            // An update that drained connections would then show at once.
            with_remedy(launch).args(["--drain-time-s", "0", "--drain-strategy", "immediate"])
        },
    )
    .await
}

#[tokio::test]
async fn a_new_configuration_rules_new_requests_and_open_sockets_are_rechecked_under_their_own() {
    let rechecking = json!({"defaults": {"recheckEvery": "300ms", "allowFor": "100ms"}});
    let watched = Watched::new(&resource(rechecking));
    let stack = start_by_ecds(&watched).await;
    let mut socket = stack.socket(&workflow_socket(1, 1)).await;
    let kept_alive = Connection::http1(stack.addr()).await;
    assert_eq!(kept_alive.send(&statistics(1, 1)).await.outcome(), ALLOWED);

    watched.replace(&resource(json!({
        "targets": {"allow": [{"host": pod_name(2)}]},
        "defaults": {"recheckEvery": "0s"},
    })));

    let refused = async || kept_alive.send(&statistics(1, 1)).await.outcome() == NOT_ALLOWED;
    until("the same connection is refused unit 1", refused).await;
    stack.expect(&statistics(2, 2), ALLOWED).await;
    stack.until_checks(stack.service.checks() + 5).await;
    assert!(socket.is_open().await);

    stack.service.revoke(1, 1);
    socket.closed().await;
    stack.envoy.until_metric("streams.closed.cause.denied", 1).await;
}

#[tokio::test]
async fn a_bad_configuration_is_rejected_and_the_last_good_one_serves_until_the_next() {
    let watched = Watched::new(&resource(json!({})));
    let stack = start_by_ecds(&watched).await;
    let mut socket = stack.socket(&workflow_socket(1, 1)).await;

    watched.replace(&resource(json!({"defaults": {"allowFor": "10"}})));

    stack.envoy.until_stat(&format!("{ECDS_STATS}.config_fail"), 1).await;
    stack.until_logged(&["configuration rejected", "defaults.allowFor"]).await;
    stack.expect(&statistics(1, 1), ALLOWED).await;

    watched.replace(&resource(json!({"targets": {"allow": [{"host": pod_name(2)}]}})));

    stack.envoy.until_stat(&format!("{ECDS_STATS}.update_success"), 2).await;
    stack.eventually(&statistics(1, 1), NOT_ALLOWED).await;
    assert!(socket.is_open().await);
}

#[tokio::test]
async fn after_a_start_with_a_bad_configuration_requests_get_500_until_it_is_corrected() {
    let watched = Watched::new(&resource(json!({"defaults": {"allowFor": "10"}})));
    let stack = start_by_ecds(&watched).await;
    let to_a_unit = statistics(1, 1).host(stack.units[0].addr());

    stack.expect(&to_a_unit, (500, "")).await;
    assert_eq!(Socket::open(stack.addr(), &to_a_unit).await.unwrap_err().status, 500);
    assert_eq!(stack.requests_at_units(), 0);

    watched.replace(&resource(json!({})));
    stack.eventually(&statistics(1, 1), ALLOWED).await;
}
