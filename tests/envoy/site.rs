//! An ordinary backend behind `examples/oauth2-proxy/envoy.yaml`, with a service that says what it is told.

use testbed::envoy::socket_address;

use crate::harness::*;

pub struct Site {
    pub envoy: Envoy,
    pub service: Service,
    pub backend: Unit,
}

impl Site {
    /// It has one worker, so requests at the same time share a check.
    pub async fn start(changes: Value, edit: impl FnOnce(&mut Standalone)) -> Self {
        let service = Service::start(LOOPBACK).await;
        let backend = Unit::start("backend", LOOPBACK).await;
        service.record(1);

        let mut bootstrap = Standalone(yaml("examples/oauth2-proxy/envoy.yaml"));
        bootstrap.listener()["address"] = socket_address(LOOPBACK);
        bootstrap.plugin()["vm_config"]["code"]["local"]["filename"] = json!(module());
        for (name, addr) in [("oauth2-proxy", service.addr()), ("backend", backend.addr())] {
            let cluster = bootstrap.cluster(name);
            cluster["connect_timeout"] = json!("50s");
            cluster["load_assignment"]["endpoints"][0]["lb_endpoints"][0]["endpoint"]["address"] =
                socket_address(addr);
        }
        let base = json!({
            "accessControl": {"cluster": "oauth2-proxy", "identityHeaders": ["x-user-id", "x-user-name"]},
            "targets": null,
            "rules": [
                {"name": "public", "match": {"path": {"prefix": "/public"}}, "destination": "route", "allowAnonymous": true},
                {"name": "private", "destination": "route"},
            ],
        });
        bootstrap.configure(&overlay(config(base), changes));
        edit(&mut bootstrap);
        let envoy = Launch::new(bootstrap.0).workers(1).start().await;
        Self { envoy, service, backend }
    }

    pub fn says(&self, answer: Answer) {
        self.service.behave(Behaviour::Canned(answer));
    }
}

pub fn values(headers: &hyper::HeaderMap, name: &str) -> Vec<String> {
    headers.get_all(name).iter().map(|value| latin1(value.as_bytes())).collect()
}

/// As in an [`Echo`].
pub fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}
