//! The chart repeats some things that live elsewhere. Everything that needs Helm is in `gateway/`.

use testbed::yaml;

#[test]
fn the_charts_default_configuration_is_the_texera_example() {
    let mut example = yaml("examples/texera.yaml");
    // The chart works these out itself.
    for (section, field) in
        [("accessControl", "cluster"), ("targets", "header"), ("targets", "schemeHeader")]
    {
        example[section].as_object_mut().unwrap().remove(field);
    }
    example.as_object_mut().unwrap().retain(|_, section| *section != serde_json::json!({}));

    assert_eq!(yaml("envoy/chart/values.yaml")["config"], example);
}

#[test]
fn the_chart_has_the_crates_version() {
    let chart = yaml("envoy/chart/Chart.yaml");

    assert_eq!([&chart["version"], &chart["appVersion"]], [env!("CARGO_PKG_VERSION"); 2]);
}

#[test]
fn envoy_gateway_starts_v8_as_a_standalone_envoy_does() {
    let proxy = yaml("envoy/gateway/start-v8.yaml");
    let merged = proxy["spec"]["bootstrap"]["value"].as_str().unwrap();

    let merged: serde_json::Value = serde_saphyr::from_str(merged).unwrap();

    assert_eq!(merged, yaml("envoy/start-v8.yaml"));
}
