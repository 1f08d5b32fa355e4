//! `cu-router check` on Envoy's own configuration: each test makes one mistake in a sound set-up.

use base64_simd::STANDARD;
use serde_json::{Value, json};

use super::{check, run};

const SOUND: &str = include_str!("../fixtures/envoy.yaml");
const MANAGER: &str = "/static_resources/listeners/0/filter_chains/0/filters/0/typed_config";
const TO_UNITS: &str = "route: {cluster: units}";
const READS_HEADER: &str = "route: {cluster: units, host_rewrite_header: x-target}";
const EXT_AUTHZ: &str = "- {name: authz, typed_config: {'@type': envoy.ext_authz.v3.ExtAuthz}}";
const ALL: &str = r#"{"name": "all"}"#;
const ROUTED: &str = r#"{"name": "all", "destination": "route"}"#;

struct Config(String);

fn sound() -> Config {
    Config(SOUND.into())
}

impl Config {
    #[track_caller]
    fn with(self, old: &str, new: &str) -> Self {
        assert!(self.0.contains(old), "no {old}");
        Self(self.0.replace(old, new))
    }

    fn with_target(self, field: &str) -> Self {
        self.with(r#""targets": {"#, &format!(r#""targets": {{{field}, "#))
    }

    fn with_header(self) -> Self {
        self.with_target(r#""header": "x-target""#)
    }

    fn with_hostname(self) -> Self {
        self.with(r#"["*"]"#, "[app.test]")
    }

    fn in_shadow(self) -> Self {
        self.with(r#""rules""#, r#""mode": "shadow", "rules""#)
    }

    fn json(&self) -> Value {
        serde_saphyr::from_str(&self.0).unwrap()
    }

    /// The same in each form that users bring. The first is the bootstrap itself.
    fn forms(&self) -> [String; 5] {
        let indented = self.0.replace('\n', "\n    ");
        let config_map = format!("kind: ConfigMap\ndata:\n  envoy.yaml: |\n    {indented}");
        let listed = json!([{"kind": "ConfigMap", "data": {"envoy.yaml": self.0}}]);
        let camel_case = camel_case(self.json()).to_string();
        [self.0.clone(), config_map, listed.to_string(), camel_case, self.dump().to_string()]
    }

    /// As `/config_dump` shows it, had it all come by LDS, RDS and CDS.
    fn dump(&self) -> Value {
        let mut config = self.json();
        let manager = config.pointer_mut(MANAGER).unwrap();
        let mut routes = manager.as_object_mut().unwrap().remove("route_config").unwrap();
        routes["name"] = json!("routes");
        manager["rds"] = json!({"route_config_name": "routes"});
        let mut clusters = config["static_resources"]["clusters"].take();
        for cluster in clusters.as_array_mut().unwrap() {
            cluster["@type"] = json!("envoy.config.cluster.v3.Cluster");
            *cluster = json!({"cluster": cluster.take()});
        }
        let listener =
            json!({"active_state": {"listener": config["static_resources"]["listeners"][0]}});
        json!({"configs": [
            {"@type": "envoy.admin.v3.ClustersConfigDump", "dynamic_active_clusters": clusters},
            {"@type": "envoy.admin.v3.ListenersConfigDump", "dynamic_listeners": [listener]},
            {"@type": "envoy.admin.v3.RoutesConfigDump", "dynamic_route_configs": [{"route_config": routes}]},
        ]})
    }

    #[track_caller]
    fn gives(&self, code: i32, words: &str) {
        for form in self.forms() {
            let (actual, output) = check(&form);
            assert!(actual == code && output.contains(words), "{output}\nfor\n{form}");
        }
    }

    #[track_caller]
    fn passes(&self) {
        for form in self.forms() {
            assert_eq!(check(&form), (0, "-: ok\n".into()), "{form}");
        }
    }

    #[track_caller]
    fn warns(&self, words: &str) {
        self.gives(0, words);
    }

    #[track_caller]
    fn fails(&self, words: &str) {
        self.gives(1, words);
    }
}

fn camel_case(value: Value) -> Value {
    let key = |key: String| {
        let mut words = key.split('_');
        let first = words.next().unwrap().to_owned();
        words.fold(first, |key, word| key + &word[..1].to_uppercase() + &word[1..])
    };
    match value {
        Value::Object(map) => map.into_iter().map(|(k, v)| (key(k), camel_case(v))).collect(),
        Value::Array(items) => items.into_iter().map(camel_case).collect(),
        scalar => scalar,
    }
}

#[test]
fn both_ways_to_name_the_target_pass() {
    sound().passes();
    sound().with_header().with(TO_UNITS, READS_HEADER).with_hostname().passes();
}

#[test]
fn failing_open_is_an_error_however_it_is_written() {
    for setting in ["failure_policy: FAIL_OPEN", "failure_policy: 3", "fail_open: true"] {
        sound().with("failure_policy: FAIL_RELOAD", setting).fails("pass unchecked");
    }
}

#[test]
fn a_finding_in_a_config_map_has_the_line_of_the_file() {
    for (old, new) in [("FAIL_RELOAD", "FAIL_OPEN"), (r#""rules""#, r#""rulez""#)] {
        let [_, config_map, ..] = sound().with(old, new).forms();
        let line = 1 + config_map.lines().position(|line| line.contains(new)).unwrap();

        let (_, output) = check(config_map);

        assert!(output.starts_with(&format!("-:{line}: error:")), "{output}");
    }
}

#[test]
fn the_route_and_the_filter_must_agree_on_the_target_header() {
    sound().with(TO_UNITS, READS_HEADER).fails("which the client would choose");
    sound().with_header().fails("give it `host_rewrite_header: x-target`");
    let removing = format!("{READS_HEADER}, request_headers_to_remove: [X-Target]");
    sound().with_header().with(TO_UNITS, &removing).fails("removes x-target");
}

#[test]
fn the_forward_proxy_filter_may_read_the_header_but_only_after_cu_router() {
    let filter = "- {name: dfp, typed_config: {dns_cache_config: {}}}";
    let per_route =
        format!("{TO_UNITS}, typed_per_filter_config: {{dfp: {{host_rewrite_header: x-target}}}}");
    let by_filter =
        || sound().with("- name: envoy.filters.http.router", filter).with(TO_UNITS, &per_route);

    by_filter().with_header().passes();
    by_filter().fails("which the client would choose");
    sound().with("# More filters", filter).fails("move cu-router before it");
}

#[test]
fn rewriting_the_authority_fails_under_a_named_virtual_host() {
    sound().with_hostname().fails("virtual host all is under the hostname app.test");
    sound().with(r#"["*"]"#, r#"[app.test, "*"]"#).passes();
}

#[test]
fn the_cluster_for_the_checks_must_exist_and_be_no_forward_proxy() {
    sound().with(r#""service""#, r#""servise""#).fails("there is no cluster servise");
    sound().with(r#""service""#, r#""units""#).fails("leads to the units");
}

#[test]
fn forward_body_needs_its_option() {
    let forwarding = || sound().with(ALL, r#"{"name": "all", "forwardBody": {}}"#);

    forwarding().fails("rules[0].forwardBody: the plugin lacks");
    forwarding()
        .with("failure_policy: FAIL_RELOAD", "allow_on_headers_stop_iteration: true")
        .passes();
}

#[test]
fn a_tls_unit_needs_an_earlier_route_to_a_tls_cluster() {
    let route = "- {match: {prefix: /, headers: [{name: x-s, string_match: {exact: https}}]}, route: {cluster: tls}}";
    let cluster = "- {name: tls, cluster_type: {name: envoy.clusters.dynamic_forward_proxy}}";
    let with_scheme = || sound().with_target(r#""schemeHeader": "x-s""#);
    let routed = || with_scheme().with("# More routes", route).with("- name: web", cluster);

    with_scheme().fails("no route before it matches `x-s: https`");
    routed().fails("give its cluster a TLS `transport_socket`");
    let secured = || routed().with("name: tls,", "name: tls, transport_socket: {},");
    secured().passes();
    secured().with("prefix: /, headers", "prefix: /, grpc: {}, headers").fails("in plain text");
    secured().with("prefix: /, headers", "prefix: /a, headers").fails("in plain text");
    let inverted = "prefix: /, headers: [{name: x-s, exact_match: https, invert_match: true}]}";
    with_scheme().with("prefix: /}", inverted).passes();
}

#[test]
fn a_forward_proxy_route_that_skips_the_filter_is_unguarded() {
    let skipping =
        |to: &str| format!("{to}, typed_per_filter_config: {{cu-router: {{disabled: true}}}}");
    let web = skipping("- {match: {prefix: /web}, route: {cluster: web}") + "}";
    let weighted = "route: {weighted_clusters: {clusters: [{name: web}, {name: units}]}}";

    sound().with("# More routes", &web).passes();
    sound().with(TO_UNITS, &skipping(TO_UNITS)).fails("unguarded: cu-router is disabled");
    sound().with(TO_UNITS, &skipping(weighted)).fails("unguarded");
    sound()
        .with("websocket}", "websocket, filters: [{name: router}]}")
        .fails("the websocket upgrade");
}

#[test]
fn a_shadow_on_a_forward_proxy_needs_ext_authz_and_then_nothing_else() {
    let guarded = || sound().in_shadow().with("# More filters", EXT_AUTHZ);
    let skipping = format!("{TO_UNITS}, typed_per_filter_config: {{authz: {{disabled: true}}}}");

    sound().in_shadow().fails("in shadow mode and refuses nothing");
    guarded().with_hostname().with("FAIL_RELOAD", "FAIL_OPEN").passes();
    guarded().with(TO_UNITS, &skipping).fails("in shadow mode");
    guarded()
        .with("ExtAuthz}", "ExtAuthz, failure_mode_allow: true}")
        .warns("whenever its ext_authz fails");
}

#[test]
fn destination_route_needs_no_wiring_on_ordinary_backends_and_opens_a_forward_proxy() {
    let routed =
        || sound().with(ALL, ROUTED).with(r#""targets": {"allow": [{"host": "*.svc"}]},"#, "");

    routed().with(TO_UNITS, "route: {cluster: web}").with_hostname().passes();
    routed().fails("`route` makes route units of virtual host all an open proxy");
    sound().with(TO_UNITS, "route: {cluster: web}").warns("give the rules `destination: route`");
}

#[test]
fn rules_with_and_without_a_target_pass_when_their_paths_keep_them_apart() {
    let rules =
        format!(r#"{{"name": "units", "match": {{"path": {{"prefix": "/u"}}}}}}, {ROUTED}"#);
    let mixed = |path: &str| {
        let route = format!("- {{match: {{{path}}}, route: {{cluster: units}}}}");
        sound()
            .with(TO_UNITS, "route: {cluster: web}")
            .with("# More routes", &route)
            .with(ALL, &rules)
    };

    mixed("path_separated_prefix: /u").passes();
    mixed("safe_regex: {regex: '^/u(/.*)?$'}").passes();
    // Envoy's prefix takes /unrelated too, which the first rule does not.
    mixed("prefix: /u").fails("rules[1].destination");
}

#[test]
fn a_routed_rule_that_relies_on_the_order_of_routes_gets_a_warning() {
    let rules = format!(
        r#"{{"name": "web", "match": {{"path": {{"prefix": "/web"}}}}, "destination": "route"}}, {ALL}"#
    );
    let web = "- {name: web, match: {prefix: /web}, route: {cluster: web}}";

    sound().with(ALL, &rules).with("# More routes", web).warns("that misses route web");
}

#[test]
fn a_part_passes_with_a_note_of_what_was_not_checked() {
    let listeners =
        json!({"resources": sound().json()["static_resources"]["listeners"]}).to_string();
    let by_cds =
        format!("{SOUND}dynamic_resources: {{cds_config: {{}}}}").replace("- name: service", "");

    for (output, absent) in [
        (check(&listeners), "cluster units is not in this file"),
        (check(by_cds), "service is not in this file"),
        (run(&["check", "envoy/ecds.yaml"], ""), "its routes were not checked"),
    ] {
        assert!(output.0 == 0 && output.1.contains(absent), "{output:?}");
        assert!(output.1.lines().next().unwrap().ends_with(": ok"), "{output:?}");
    }
    assert_eq!(check(listeners.replace("FAIL_RELOAD", "FAIL_OPEN")).0, 1);
}

#[test]
fn an_ecds_resource_is_judged_with_the_bootstrap_that_names_it() {
    let joined = |config: Config| {
        let mut bootstrap = config.json();
        let filter = &mut bootstrap.pointer_mut(MANAGER).unwrap()["http_filters"][0];
        let mut resource =
            std::mem::replace(filter, json!({"name": "cu-router", "config_discovery": {}}));
        resource["@type"] = json!("envoy.config.core.v3.TypedExtensionConfig");
        check(format!("{bootstrap}\n---\n{}", json!({"resources": [resource]})))
    };

    assert_eq!(joined(sound()), (0, "-: ok\n".into()));
    assert!(joined(sound().in_shadow()).1.contains("unguarded"));
}

#[test]
fn a_shadow_in_an_ecds_resource_alone_is_not_called_ok() {
    let resource = include_str!("../../envoy/ecds.yaml");

    let (_, printed) = check(resource.replace(r#""rules""#, r#""mode": "shadow", "rules""#));

    assert!(printed.contains("a shadow refuses nothing"), "{printed}");
    assert!(!check(resource).1.contains("warning"));
}

#[test]
fn a_configuration_may_be_bytes() {
    let as_bytes = |config: Config| {
        let mut config = config.json();
        let plugin =
            &mut config.pointer_mut(MANAGER).unwrap()["http_filters"][0]["typed_config"]["config"];
        let value = STANDARD.encode_to_string(plugin["configuration"]["value"].as_str().unwrap());
        plugin["configuration"] =
            json!({"@type": "type.googleapis.com/google.protobuf.BytesValue", "value": value});
        Config(config.to_string())
    };

    as_bytes(sound()).passes();
    as_bytes(sound().with(r#""rules""#, r#""rulez""#)).fails("unknown field `rulez`");
}

#[test]
fn another_plugin_with_a_similar_field_is_left_alone() {
    let other = r#"- {typed_config: {config: {name: cors, fail_open: true, vm_config: {}, configuration: {value: '{"accessControlAllowOrigin": "*"}'}}}}"#;

    sound().with("# More filters", other).passes();
}
