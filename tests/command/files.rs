//! The files that users bring to `cu-router check`.

use std::fs;

use super::{SMALLEST, check, run};

const MANIFESTS: &str = include_str!("../fixtures/gateway.yaml");

#[test]
fn the_released_examples_still_load_and_pass() {
    let examples =
        ["canary", "policies", "texera", "unit-hostnames"].map(|it| format!("examples/{it}"));
    for name in examples.iter().map(String::as_str).chain(["standalone"]) {
        let file = format!("tests/fixtures/v1/{name}.yaml");
        assert_eq!(run(&["check", &file], ""), (0, format!("{file}: ok\n")));
    }
}

#[test]
fn what_tools_print_around_manifests_is_ignored() {
    let banner = "Pulled: registry.test:5000/cu-router:0.1.0\nDigest: sha256:0123\n";
    for noise in [banner, "{}\n", "[]\n", "null\n", "# Source: empty.yaml\n"] {
        for content in [MANIFESTS, SMALLEST] {
            assert_eq!(check(format!("{noise}---\n{content}---\n{noise}")).1, "-: ok\n", "{noise}");
        }
    }
}

#[test]
fn manifests_in_a_json_array_are_judged() {
    let items: Vec<serde_json::Value> = serde_saphyr::from_multiple(MANIFESTS).unwrap();
    let array = serde_json::to_string(&items).unwrap();

    assert_eq!(check(&array).1, "-: ok\n");
    assert!(
        check(array.replace(r#""failOpen":false"#, r#""failOpen":true"#)).1.contains("unchecked")
    );
}

#[test]
fn the_charts_values_are_told_to_be_rendered_first() {
    let whole = fs::read_to_string(testbed::root().join("envoy/chart/values.yaml")).unwrap();
    for values in [
        &whole,
        "image: {url: a}",
        "accessControl: {port: 1}",
        "config: {defaults: {allowFor: 10s}}",
    ] {
        let (code, output) = check(values);
        assert!(code == 1 && output.contains("render them first"), "{output}");
    }
}

#[test]
fn a_configuration_whose_fields_are_all_misspelt_is_told_so() {
    assert!(check("accesscontrol: {cluster: a}").1.contains("unknown field `accesscontrol`"));
}

#[test]
fn a_file_over_the_limit_is_refused_before_it_is_parsed() {
    let (code, output) = check("[".repeat((16 << 20) + 1));

    assert!(code == 1 && output.contains("the file is over 16 MiB"), "{output}");
}
