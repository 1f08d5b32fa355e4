//! The `cu-router` command, run as users run it.

mod check;
mod envoy;
mod explain;
mod files;
mod fingerprint;
mod warnings;

use std::io::Write;
use std::process::{Command, Stdio};

const SMALLEST: &str =
    "accessControl: {cluster: acs}\ntargets: {allow: [{host: '*.svc'}, {host: '*.local'}]}\n";

/// The exit code and all output, with `input` on standard input.
fn run(arguments: &[&str], input: impl AsRef<[u8]>) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_cu-router"));
    command.args(arguments).current_dir(testbed::root());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    // It may exit without reading.
    let _ = child.stdin.take().unwrap().write_all(input.as_ref());
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn check(input: impl AsRef<[u8]>) -> (i32, String) {
    run(&["check", "-"], input)
}

#[test]
fn the_schema_describes_the_fields_and_forbids_others() {
    let schema: serde_json::Value = serde_json::from_str(&run(&["schema"], "").1).unwrap();
    assert_eq!(schema["required"], serde_json::json!(["accessControl"]));
    let rule = &schema["$defs"]["Rule"];
    assert_eq!(rule["additionalProperties"], false);
    assert!(rule["properties"]["cacheBy"]["description"].is_string());
    assert!(rule["properties"]["match"].is_object());
}
