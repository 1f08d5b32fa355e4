//! What Helm makes of the values.

use std::process::Command;

use serde_json::Value;
use testbed::tool;

use crate::manifests::{Manifests, TEXERA, helm, options, render};

/// `cu-router check` finds nothing to say, not even a warning.
#[track_caller]
pub fn check(yaml: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, yaml).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_cu-router"));
    let output = command.arg("check").arg(file.path()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success() && !printed.contains("warning:"), "{printed}");
}

fn plugin(values: &[&str]) -> Value {
    let mut manifests = Manifests::parse(&render(values));
    manifests.edit("EnvoyExtensionPolicy", "cu-router")["spec"]["wasm"][0].take()
}

#[test]
fn every_option_passes_check_alone_and_beside_texera() {
    for values in options() {
        let chart = render(&values);
        check(&chart);
        check(&format!("{TEXERA}{chart}"));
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
        ("route.paths=[]", "paths"),
        ("accessControl.port=0", "port"),
        ("traffic.targetRefs=[]", "targetRefs"),
        ("gateway.listeners=[]", "downloads.xdsListeners"),
    ];
    for (value, named) in mistakes {
        let error = tool::attempt(&mut helm("template", &["downloads.enabled=true", value]));
        assert!(error.unwrap_err().contains(named), "{value}");
    }
}
