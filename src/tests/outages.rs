//! A service that fails.

use super::sim::*;
use crate::pipeline::verdict::Failure;

/// The caller `known` has an allow that has just gone stale.
fn with_a_stale_caller() -> Sim {
    let mut sim = Sim::with_defaults(json!({"staleFor": "1m"}));
    sim.ask(from("known"));
    sim.advance(10_000);
    sim
}

#[wasm_bindgen_test(unsupported = test)]
fn a_stale_allow_serves_only_known_callers_and_only_for_stale_for() {
    let mut sim = with_a_stale_caller();
    sim.service_says(status(500));
    assert_eq!([sim.ask(from("new")), sim.ask(from("known"))], [UNAVAILABLE, Forwarded]);
    assert!(sim.last().log_fields.contains("cache=stale"));
    sim.advance(59_999);
    assert_eq!(sim.ask(from("known")), Forwarded);
    sim.advance(1);
    assert_eq!(sim.ask(from("known")), UNAVAILABLE);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_healthy_service_is_asked_and_its_deny_ends_a_stale_allow_at_once() {
    for (says, outcome) in [(status(403), DENIED), (status(200), Answered(502, "no-target"))] {
        let mut sim = with_a_stale_caller();
        sim.service_says(says);
        sim.proxy.shared.contended = 100;
        assert_eq!(sim.ask(from("known")), outcome);
        sim.advance(2000);
        sim.service_says(status(500));
        assert_eq!(sim.ask(from("known")), UNAVAILABLE);
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn a_deny_on_one_worker_reaches_a_request_that_waits_on_another() {
    let mut sim = with_a_stale_caller();
    let waiting = sim.start(from("known"));
    sim.start(from("known").on(1));
    sim.answer(2, &status(403));
    sim.answer(1, &status(500));
    assert_eq!(sim.outcome(waiting), DENIED);
}

#[wasm_bindgen_test(unsupported = test)]
fn an_expired_token_gets_no_stale_use() {
    let mut sim = Sim::with_defaults(json!({"staleFor": "1m"}));
    sim.ask(from(jwt(15_000)));
    sim.service_says(status(500));
    sim.advance(14_999);
    assert_eq!(sim.ask(from(jwt(15_000))), Forwarded);
    sim.advance(1);
    assert_eq!(sim.ask(from(jwt(15_000))), UNAVAILABLE);
}

#[wasm_bindgen_test(unsupported = test)]
fn a_known_caller_waits_for_a_hung_service_once() {
    let mut sim = with_a_stale_caller();
    sim.service_hangs();
    let first = sim.start(from("known"));
    sim.advance(2000);
    assert_eq!(sim.outcome(first), Forwarded);
    sim.leave(first);
    for _ in 0..500 {
        assert_eq!(sim.ask(from("known")), Forwarded);
        sim.advance(100);
    }
    assert!((5..=10).contains(&sim.checks()), "{} checks", sim.checks());

    sim.service_says(status(403));
    sim.advance(7000);
    sim.ask(from("known"));
    assert_ne!(sim.ask(from("known")), Forwarded);
}

#[wasm_bindgen_test(unsupported = test)]
fn one_callers_failing_check_does_not_put_others_on_stale_allows() {
    let mut sim = with_a_stale_caller();
    sim.service_says(status(500));
    sim.ask(from("provoker"));
    sim.service_says(status(403));
    assert_eq!(sim.ask(from("known")), DENIED);
}

#[wasm_bindgen_test(unsupported = test)]
fn known_callers_come_back_to_the_service_spread_out() {
    let mut sim = Sim::with_defaults(json!({"staleFor": "5m"}));
    let everyone_asks = |sim: &mut Sim| {
        let before = sim.checks();
        (0..200).for_each(|caller| assert_eq!(sim.ask(from(caller).on(caller % 2)), Forwarded));
        sim.advance(1000);
        sim.checks() - before
    };
    everyone_asks(&mut sim);
    sim.service_says(local_reply(503));
    (0..30).for_each(|_| _ = everyone_asks(&mut sim));
    sim.service_says(allow());
    let each_second: Vec<_> = (0..10).map(|_| everyone_asks(&mut sim)).collect();
    assert_eq!(each_second.iter().sum::<usize>(), 200);
    assert!(each_second.iter().all(|checks| *checks <= 45), "{each_second:?}");
}

#[wasm_bindgen_test(unsupported = test)]
fn a_missing_cluster_shows_in_a_gauge_and_a_few_log_lines_until_it_comes() {
    let gauge = "access_control.failing.cluster.acs.cause.no-cluster";
    let mut sim = Sim::new(json!({}));
    sim.proxy.dispatch_fails = Some(Failure::NoCluster);
    for _ in 0..150 {
        assert_eq!(sim.ask(get("/")), UNAVAILABLE);
        sim.advance(100);
    }
    assert_eq!((sim.metric(gauge), sim.proxy.log.len()), (1, 2));
    assert!(sim.proxy.log[1].contains("\"acs\"") && sim.proxy.log[1].contains("99 more"));

    sim.proxy.dispatch_fails = None;
    assert_eq!(sim.ask(get("/").on(1)), Forwarded);
    sim.advance(100);
    assert_eq!(sim.metric(gauge), 0);
}
