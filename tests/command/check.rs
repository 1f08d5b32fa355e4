//! `cu-router check` on each kind of file.

use std::fs;

use super::{SMALLEST, check, run};

#[test]
fn every_shipped_configuration_passes_with_no_warning() {
    let examples = fs::read_dir(testbed::root().join("examples")).unwrap();
    let mut files: Vec<_> = examples.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    assert!(!files.is_empty());
    files.push("envoy/standalone.yaml".into());
    for file in files.iter().map(|file| file.to_str().unwrap()) {
        assert_eq!(run(&["check", file], ""), (0, format!("{file}: ok\n")));
    }
}

#[test]
fn an_error_has_its_line_and_field_however_the_file_was_saved() {
    let clean = format!("{SMALLEST}# mine\nrules:\n  - name: a\n    policy: missing\n");
    let expected = "-:6: error: rules[0].policy: \"missing\" is a policy that does not exist; \
                    define it under `policies`\n";
    for text in [clean.clone(), format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
        assert_eq!(check(text), (1, expected.into()));
    }
}

#[test]
fn a_configuration_is_found_among_manifests() {
    let manifests = "\
kind: Service
---
kind: EnvoyExtensionPolicy
spec:
  wasm:
    - {name: another-filter, config: {anything: 1}}
    - name: mine
      config:
        accessControl: {cluster: acs}
        targets:
          allow: [{cidr: nonsense}]
";
    let (code, output) = check(manifests);
    assert_eq!(code, 1);
    assert!(output.contains("-:11: error: targets.allow[0].cidr"), "{output}");
    assert!(!output.contains("anything"), "{output}");
}

#[test]
fn json_inside_an_envoy_config_is_read_as_the_module_reads_it() {
    let standalone = fs::read_to_string(testbed::root().join("envoy/standalone.yaml")).unwrap();
    let line = 1 + standalone.lines().position(|line| line.contains("\"maxBytes\"")).unwrap();
    let (_, output) = check(standalone.replace("\"maxBytes\"", "\"maxbytes\""));
    assert!(
        output.starts_with(&format!("-:{line}: error: rules[0].forwardBody.maxbytes")),
        "{output}"
    );
    let (_, output) = check(standalone.replace("32768}", "32768,}"));
    assert!(output.contains("trailing comma"), "{output}");
    let (_, output) = check("{name: cu-router, vm_config: {}, configuration: {value: {a: b}}}");
    assert!(output.contains("StringValue"), "{output}");
}

#[test]
fn a_file_that_cannot_be_used_is_told_why() {
    let cases: [(&[u8], &str); 5] = [
        (b"", "no cu-router configuration"),
        (b"kind: Service", "no cu-router configuration"),
        (b"\xff\xfea\0", "not UTF-8"),
        (b"a: [", "not valid YAML"),
        (b"targets: {}\ntargets: {}", "duplicate"),
    ];
    for (text, cause) in cases {
        let (code, output) = check(text);
        assert!(code == 1 && output.contains(cause), "{output}");
    }
    assert!(run(&["check", "absent.yaml"], "").1.starts_with("absent.yaml: error: cannot read"));

    let commented = format!("{}/commented.json", env!("CARGO_TARGET_TMPDIR"));
    fs::write(&commented, "{\n# mine\n}").unwrap();
    assert!(run(&["check", &commented], "").1.contains(":2: error: this is not JSON"));
}
