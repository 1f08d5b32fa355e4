//! What Helm makes of the values.

use std::process::Command;

use serde_json::{Value, json};
use testbed::{root, tool, yaml};

use crate::harness::chart::{RELEASED, RENAMED, SHADOW, check, helm, options, render, rendered};
use crate::harness::{Plan, manual};

fn plugin(values: &[&str]) -> Value {
    rendered("EnvoyExtensionPolicy", values)["spec"]["wasm"][0].take()
}

#[test]
fn every_option_passes_check_alone_and_beside_texera() {
    let texera = Plan { hostname: true, ..Plan::default() }.texera();
    for values in options() {
        let chart = render(&values);
        check(&chart);
        check(&format!("{texera}{chart}"));
    }
}

#[test]
fn a_shadow_passes_check_beside_texera_and_makes_no_route_to_the_units() {
    let texera = Plan { hostname: true, ..Plan::default() }.texera();
    for option in ["downloads.enabled=false", "downloads.enabled=true"] {
        let chart = render(&[SHADOW, option]);
        assert!(!chart.contains("DynamicResolver"));
        check(&format!("{texera}{chart}"));
    }
}

#[test]
fn forward_body_comes_only_with_the_downloads_option() {
    assert!(!plugin(&[]).to_string().contains("forwardBody"));
    assert!(plugin(&["downloads.enabled=true"]).to_string().contains("forwardBody"));
}

#[test]
fn values_that_would_weaken_or_miswire_the_gateway_are_refused() {
    let mistakes = [
        ("failOpen=true", "failOpen"),
        ("tls.enable=true", "enable"),
        (r#"config.targets.schemeHeader="x-scheme""#, "schemeHeader"),
        (r#"config.accessControl.cluster="mine""#, "cluster"),
        ("config.targets.allow=[]", "allow"),
        (r#"config.mode="shadow""#, "set shadow.route"),
        (r#"config.block=[{"identity":{"x-user-id":7}}]"#, "x-user-id"),
        (r#"config.block=[{"user":"7"}]"#, "block"),
        ("route.paths=[]", "paths"),
        ("accessControl.port=0", "port"),
        ("traffic.targetRefs=[]", "targetRefs"),
        (r#"tls.clientCertificateSecret="client""#, "set tls.enabled"),
        (r#"accessControl.tls.caConfigMap="ca""#, "set accessControl.tls.enabled"),
        (r#"texera.jupyterBasePath="/a|b""#, "jupyterBasePath"),
        (r#"texera.jupyterBasePath="/""#, "jupyterBasePath"),
        (r#"texera.unitNamespace="*""#, "unitNamespace"),
        ("gateway.listeners=[]", "downloads.xdsListeners"),
    ];
    for (value, named) in mistakes {
        let error =
            tool::attempt(&mut helm("template", "texera", &["downloads.enabled=true", value]));
        assert!(error.unwrap_err().contains(named), "{value}");
    }
}

/// `helm upgrade --reuse-values` renders so: the release's old values stand in for the chart's.
fn render_reusing(old: &Value, values: &[&str]) -> String {
    let chart = tempfile::tempdir().unwrap();
    tool::run(
        Command::new("cp").args(["-R", "envoy/chart/."]).arg(chart.path()).current_dir(root()),
    );
    std::fs::write(chart.path().join("values.yaml"), old.to_string()).unwrap();

    let mut helm = Command::new("helm");
    helm.args(["template", "cu-router", "-n", "texera"]).arg(chart.path());
    tool::run(helm.args(values.iter().flat_map(|value| ["--set-json", value])))
}

#[test]
fn a_default_that_was_set_to_null_stays_unset_when_the_values_are_reused() {
    for name in ["traffic.dns", "traffic.timeout.http.requestTimeout", "config.defaults.allowFor"] {
        let (mut old, unset) = (yaml("envoy/chart/values.yaml"), format!("{name}=null"));
        let (parent, key) = name.rsplit_once('.').unwrap();
        let parent = old.pointer_mut(&format!("/{}", parent.replace('.', "/"))).unwrap();
        parent.as_object_mut().unwrap().remove(key).unwrap();

        assert_eq!(render_reusing(&old, &[&unset]), render(&[&unset]), "{name}");
    }
}

#[test]
fn the_released_values_render_with_no_newer_default_behind_them() {
    check(&render_reusing(&yaml(RELEASED), &[]));
    let config = &plugin(&[RELEASED, "downloads.enabled=true"])["config"];
    for (section, released) in [("rules", "/config/rules"), ("outbounds", "/config/outbounds")] {
        assert_eq!(Some(&config[section]), yaml(RELEASED).pointer(released));
    }
    assert_eq!(config["targets"]["allow"], yaml(RELEASED)["config"]["targets"]["allow"]);
}

#[test]
fn a_renamed_site_keeps_no_default_name() {
    let manifests = render(&[RENAMED]);

    for default in ["cluster.local", "texera-workflow", "texera-jupyter", "/jupyter"] {
        assert!(!manifests.contains(default), "{default}");
    }
}

#[test]
fn renaming_leaves_a_sites_own_hosts_and_paths_alone() {
    let allow = json!([{"host": "*.other.svc.cluster.local"}, {"cidr": "203.0.113.0/24"}]);
    let rules = json!([{"name": "hub", "match": {"path": {"prefix": "/jupyterhub"}}}]);
    let own = [format!("config.targets.allow={allow}"), format!("config.rules={rules}")];

    let config = &plugin(&[RENAMED, "extraTargets=[]", &own[0], &own[1]])["config"];

    assert_eq!([&config["targets"]["allow"], &config["rules"]], [&allow, &rules]);
}

#[test]
fn a_base_path_is_text_in_the_routes_regular_expression() {
    let route = rendered("HTTPRoute", &[r#"texera.jupyterBasePath="/lab/v1.0""#]);

    assert!(route.to_string().contains(&json!(r"^/lab/v1\.0(/.*)?$").to_string()));
}

#[test]
fn the_manual_shows_the_renamed_sites_file() {
    let shown = &manual::blocks("texera.md", "or a remote unit", "yaml")[0];

    assert_eq!(serde_saphyr::from_str::<Value>(shown).unwrap(), yaml(RENAMED));
}
