//! `mode: shadow`.

use super::sim::*;
use crate::worker::Flow;

fn shadow(rule: Value) -> Sim {
    Sim::new(
        json!({"mode": "shadow", "rules": [rule], "block": [{"identity": {"x-user-id": "7"}}]}),
    )
}

#[wasm_bindgen_test(unsupported = test)]
fn every_request_goes_on_at_once_and_unchanged_and_is_counted_after_it_has_gone() {
    let cases = [
        ("/", "UNIT.test:8085", allow(), "agrees"),
        ("/", "unit.test", allow(), "other-target"),
        ("/", "http://unit.test:8085", allow(), "other-target"),
        ("/", UNIT, allow_to("localhost"), "target-not-allowed"),
        ("/", UNIT, allow_user("7"), "blocked"),
        ("/", UNIT, status(403), "denied"),
        ("/", UNIT, status(500), "access-control-unavailable"),
        ("/?access-token=a&access-token=b", UNIT, allow(), "ambiguous-request"),
    ];
    for (path, authority, says, outcome) in cases {
        let mut sim = shadow(
            json!({"name": "r", "modify": {"responseHeaders": {"set": [{"name": "a", "value": "b"}]}}}),
        );
        sim.service_says(says);
        for _miss_then_hit in 0..2 {
            let client = || get(path).with(":authority", authority).with("x-user-id", "9");
            let id = sim.start(client());
            assert_eq!((sim.outcome(id), &sim.last().headers), (Forwarded, &client().headers));
            sim.respond(id);
            assert!(sim.last().response_headers.is_empty());
            sim.leave(id);
            sim.settle();
        }
        assert_eq!(sim.metric(&format!("shadow.rule.r.outcome.{outcome}")), 2, "{outcome}");
        let warnings = sim.proxy.log.iter().filter(|line| line.starts_with("shadow: "));
        assert_eq!(warnings.count(), usize::from(outcome != "agrees"));
        assert!(sim.proxy.metrics.iter().all(|(name, _)| !name.contains("requests")));
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_disagreement_names_the_rule_and_both_targets() {
    let mut sim = shadow(json!({"name": "r"}));
    sim.ask(get("/").with(":authority", "old.test:1"));
    let expected = "shadow: other-target (rule r, target http://unit.test:8085); the request went to http://old.test:1";
    assert_eq!(sim.proxy.log, [expected]);
}

#[wasm_bindgen_test(unsupported = test)]
fn no_socket_is_rechecked_or_closed() {
    let mut sim = shadow(json!({"name": "r"}));
    let socket = sim.open(get("/"));
    sim.service_says(status(403));
    sim.advance(120_000);
    assert_eq!((sim.outcome(socket), sim.checks()), (Forwarded, 1));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_body_is_copied_as_it_passes() {
    let mut sim = shadow(json!({"name": "r", "forwardBody": {"maxBytes": 8}}));
    for (pieces, outcome) in
        [(["abc", "def"], "other-target"), (["abcde", "fghij"], "body-too-large")]
    {
        let id = sim.start(request("POST", "/").body("to come"));
        for (piece, end) in pieces.into_iter().zip([false, true]) {
            sim.proxy.client(id).body = piece.into();
            assert_eq!(sim.send_body(id, piece.len(), end), Flow::Continue);
        }
        sim.settle();
        assert_eq!(sim.metric(&format!("shadow.rule.r.outcome.{outcome}")), 1);
    }
    assert_eq!(sim.proxy.checks[0].body, b"abcdef");
}
