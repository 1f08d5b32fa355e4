//! Streams that stay open.

use super::for_seeds;
use super::sim::*;

#[wasm_bindgen_test(unsupported = test)]
fn a_change_closes_a_stream_within_recheck_every_plus_allow_for() {
    let changes = [
        (status(403), "denied"),
        (allow().and("x-user-computing-unit-access", "READ"), "identity-changed"),
        (allow_to("moved.test"), "target-changed"),
        (allow_user("1"), "target-changed"),
    ];
    for_seeds(40, |seed, rng| {
        let (says, cause) = &changes[seed as usize % changes.len()];
        let mut sim = Sim::new(json!({}));
        let socket = sim.open(from(seed));
        // The worst case is an entry that a request refreshed just before the change.
        sim.advance(rng.u64(..60_000));
        sim.ask(from(seed).on(1));
        sim.service_says(says.clone());
        sim.advance(40_000);
        assert_eq!(sim.outcome(socket), Closed, "seed {seed}");
        assert_eq!(sim.metric(&format!("streams.closed.cause.{cause}")), 1);
        assert!(sim.proxy.clients[0].log_fields.contains(&format!("reason=closed-{cause}")));
    });
}

#[wasm_bindgen_test(unsupported = test)]
fn an_unchanged_verdict_closes_nothing_whatever_the_split_or_spelling() {
    let split = json!([{"weight": 1, "destination": "recorded"}, {"weight": 1, "destination": {}}]);
    let outbounds = json!([{"name": "canary", "host": "canary.test"}]);
    let mut sim =
        Sim::new(json!({"rules": [{"name": "only", "split": split}], "outbounds": outbounds}));
    (0..20).for_each(|caller| _ = sim.open(from(caller)));
    sim.service_says(allow_to("http://UNIT.test:8085/path"));
    sim.advance(300_000);
    assert_eq!((sim.count(Forwarded), sim.metric("streams.open")), (20, 20));
    assert!(sim.checks() >= 20 * 11);
}

#[wasm_bindgen_test(unsupported = test)]
fn rechecks_are_spread_over_the_period_and_shared_by_a_key() {
    let mut sim = Sim::with_defaults(json!({"allowFor": "0s"}));
    (0..1620).for_each(|n| _ = sim.start(from(n % 540)));
    sim.advance(1500);
    let each_second: Vec<_> = (0..27)
        .map(|_| {
            let before = sim.checks();
            sim.advance(1000);
            sim.checks() - before
        })
        .collect();
    assert!((530..=550).contains(&each_second.iter().sum::<usize>()), "{each_second:?}");
    assert!(each_second.iter().all(|checks| *checks <= 40), "{each_second:?}");
}

#[wasm_bindgen_test(unsupported = test)]
fn revoking_half_of_many_streams_closes_that_half() {
    let mut sim = Sim::with_defaults(json!({"recheckEvery": "2s", "allowFor": "1s"}));
    (0..3000).for_each(|n| _ = sim.open(get(&format!("/{n}/{}", n % 2))));
    sim.service_decides(|check| {
        Some(if check.path.ends_with('1') { status(403) } else { allow() })
    });
    sim.advance(3000);
    assert!((0..3000).all(|n| sim.outcome(n) == if n % 2 == 1 { Closed } else { Forwarded }));
}

#[wasm_bindgen_test(unsupported = test)]
fn a_failing_service_closes_nothing_until_the_grace_has_passed() {
    let mut sim = Sim::new(json!({}));
    let socket = sim.open(get("/"));
    sim.advance(10_000);
    for says in [status(500), allow(), status(500)] {
        sim.service_says(says);
        sim.advance(299_000);
        assert_eq!(sim.outcome(socket), Forwarded);
    }
    sim.advance(10_000 + 30_000);
    assert_eq!((sim.outcome(socket), sim.metric("streams.closed.cause.unavailable")), (Closed, 1));
}

#[wasm_bindgen_test(unsupported = test)]
fn rechecks_of_a_hung_service_leave_room_for_new_requests() {
    let mut sim =
        Sim::with_defaults(json!({"recheckEvery": "1s", "allowFor": "0s", "timeout": "1m"}));
    (0..2000).for_each(|caller| _ = sim.open(from(caller)));
    sim.service_hangs();
    sim.advance(5000);
    assert_eq!(sim.ask(from("new")), Held);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_recheck_asks_what_the_client_sent_and_zero_turns_it_off() {
    let modify = json!({"requestHeaders": {"remove": ["authorization"]}});
    let mut sim = Sim::with_rule(json!({ "modify": modify }));
    sim.open(from("a"));
    sim.advance(60_000);
    assert_eq!(sim.proxy.checks[1].headers, sim.proxy.checks[0].headers);

    let mut sim = Sim::with_defaults(json!({"recheckEvery": "0s"}));
    sim.open(get("/"));
    sim.advance(600_000);
    assert_eq!(sim.checks(), 1);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_flood_of_requests_does_not_hold_up_a_revocation() {
    let mut sim = Sim::with_defaults(json!({"timeout": "5m"}));
    let socket = sim.open(get("/socket"));
    sim.service_decides(|check| check.path.ends_with("socket").then(|| status(403)));
    (0..2000).for_each(|caller| _ = sim.start(from(caller)));
    sim.advance(40_000);
    assert_eq!((sim.last().outcome, sim.outcome(socket)), (OVERLOADED, Closed));
}
