//! The chart against a real API server, which runs the CRDs' schemas and CEL rules.

use std::process::Command;

use serde_json::json;

use crate::api_server::ApiServer;
use crate::manifests::{TEXERA, helm, options, render};
use crate::rendering::check;

const IMAGE: &str = r#"image.url="registry.test/cu-router:1""#;

#[tokio::test]
async fn the_api_server_accepts_every_option() {
    let server = ApiServer::start().await;

    for values in options() {
        let applied = server.apply(&render(&values), "server");
        applied.unwrap_or_else(|error| panic!("{values:?}: {error}"));
    }

    let misspelt = server.apply(&render(&["traffic.circuitBraker={}"]), "server");
    assert!(misspelt.unwrap_err().contains("circuitBraker"));
    let against_a_cel_rule = render(&[]).replace("type: Image", "type: HTTP");
    assert!(server.apply(&against_a_cel_rule, "server").unwrap_err().contains("http field"));
}

#[tokio::test]
async fn texera_moves_over_and_back_and_an_install_that_would_break_it_is_stopped() {
    let server = ApiServer::start().await;
    let refusal = |values: &[&str]| server.client(&mut helm("install", values)).unwrap_err();
    let kinds = "gateways,httproutes,backends,httproutefilters,securitypolicies,backendtrafficpolicies,\
                 envoyextensionpolicies,envoypatchpolicies,clienttrafficpolicies";
    let objects = || server.kubectl(&["get", kinds, "--output", "yaml"]).unwrap();
    let allow_underscores = |remove: &str| {
        let policy = json!({
            "apiVersion": "gateway.envoyproxy.io/v1alpha1",
            "kind": "ClientTrafficPolicy",
            "metadata": {"name": "underscores"},
            "spec": {
                "targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "Gateway", "name": "texera-gateway"}],
                "headers": {"withUnderscoresAction": "Allow", "earlyRequestHeaders": {"remove": [remove]}},
            },
        });
        server.apply(&policy.to_string(), "none").unwrap();
    };

    assert!(refusal(&[IMAGE]).contains("there is no Gateway texera/texera-gateway"));
    server.apply(TEXERA, "none").unwrap();
    assert!(refusal(&[]).contains("image.url is not set"));
    assert!(refusal(&[IMAGE, r#"gateway.listeners=["web"]"#]).contains("has no listener web"));
    allow_underscores("x-other");
    assert!(refusal(&[IMAGE]).contains("lets clients send x_cu_scheme"));
    allow_underscores("x_cu_scheme");
    let before = objects();

    let trial = r#"route.headers=[{"name":"x-try","value":"yes"}]"#;
    server.client(&mut helm("install", &[IMAGE, trial])).unwrap();
    assert!(objects().contains("x-try"));
    server.client(&mut helm("upgrade", &[IMAGE, "downloads.enabled=true"])).unwrap();
    let moved = objects();
    assert!(!moved.contains("x-try") && moved.contains("forwardBody"));
    check(&moved);

    server.client(Command::new("helm").args(["uninstall", "cu-router"])).unwrap();
    assert_eq!(objects(), before);
}
