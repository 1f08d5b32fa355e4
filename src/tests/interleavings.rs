//! Random histories of requests, revocations, failures, reordered answers and clients that leave.

use std::collections::BTreeMap;

use super::sim::*;
use super::{for_seeds, pick};
use crate::Millis;

const CALLERS: usize = 6;
const TIMEOUT: Millis = 500;
const ALLOW_FOR: Millis = 1000;
const STALE_FOR: Millis = 2000;

struct History {
    sim: Sim,
    /// For each caller: the last time that the service would have allowed it.
    granted_until: [Millis; CALLERS],
    /// What the service decided as each check reached it, not yet delivered.
    in_flight: BTreeMap<usize, ServiceAnswer>,
    decided: usize,
    /// The caller and start of each request that is still held.
    held: BTreeMap<u32, (usize, Millis)>,
}

impl History {
    fn decide(&mut self) {
        for check in self.decided..self.sim.checks() {
            let caller = self.sim.proxy.checks[check].path.rsplit('/').next().unwrap();
            let says = match self.granted_until[caller.parse::<usize>().unwrap()] {
                Millis::MAX => allow_user(caller).and("host", format!("unit-{caller}")),
                _ => status(403),
            };
            self.in_flight.insert(check, says);
        }
        self.decided = self.sim.checks();
    }

    fn audit(&mut self, seed: u64) {
        let now = self.sim.proxy.now;
        self.held.retain(|id, (caller, began)| {
            let client = &self.sim.proxy.clients[*id as usize];
            if client.outcome == Forwarded {
                let life =
                    ALLOW_FOR + if client.log_fields.contains("stale") { STALE_FOR } else { 0 };
                assert!(*began <= self.granted_until[*caller].saturating_add(life), "seed {seed}");
                assert_eq!(
                    values(&client.headers, "x-user-id"),
                    [caller.to_string()],
                    "seed {seed}"
                );
                assert_eq!(values(&client.headers, ":authority"), [format!("unit-{caller}:8085")]);
            }
            assert!(
                client.outcome != Held || now < *began + TIMEOUT + 200,
                "seed {seed}: it hangs"
            );
            client.outcome == Held
        });
    }
}

#[wasm_bindgen_test(unsupported = test)]
fn no_history_gives_a_wrong_allow_a_wrong_unit_or_a_hung_request() {
    let mut forwarded = 0;
    for_seeds(60, |seed, rng| {
        let policy = json!({"timeout": "500ms", "allowFor": "1s", "denyFor": "200ms", "staleFor": "2s", "recheckEvery": "1s"});
        let mut sim =
            Sim::new(json!({"defaults": policy, "cache": {"entries": pick(rng, &[1, 4, 64])}}));
        sim.service_hangs();
        let (in_flight, held) = Default::default();
        let mut history =
            History { sim, granted_until: [Millis::MAX; CALLERS], in_flight, decided: 0, held };
        for _ in 0..600 {
            let History { sim, granted_until, in_flight, held, .. } = &mut history;
            let (caller, now) = (rng.usize(..CALLERS), sim.proxy.now);
            match rng.u8(..20) {
                0..6 => {
                    _ = held.insert(
                        sim.start(get(&format!("/{caller}")).on(rng.usize(..2))),
                        (caller, now),
                    )
                }
                6..12 => {
                    in_flight.retain(|check, _| sim.proxy.checks[*check].open);
                    if let Some(check) = rng.choice(in_flight.keys().copied()) {
                        sim.answer(
                            check,
                            &if rng.u8(..4) == 0 { status(500) } else { in_flight[&check].clone() },
                        );
                    }
                }
                12 => granted_until[caller] = granted_until[caller].min(now),
                13 if rng.u8(..3) == 0 => granted_until[caller] = Millis::MAX,
                14 if !sim.proxy.clients.is_empty() => {
                    sim.leave(rng.u32(..sim.proxy.clients.len() as u32))
                }
                15 => sim.proxy.shared.contended = rng.usize(..12),
                _ => sim.advance(rng.u64(..200)),
            }
            history.decide();
            history.audit(seed);
        }
        forwarded += history.sim.metric("requests.rule.default.outcome.allowed");
    });
    assert!(forwarded > 1000, "the histories should allow often: {forwarded}");
}
