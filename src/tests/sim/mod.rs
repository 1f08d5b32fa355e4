//! Two workers on one store and a virtual clock.

mod messages;
mod world;

pub use messages::*;
pub use serde_json::{Value, json};
pub use wasm_bindgen_test::wasm_bindgen_test;
pub use world::Fate::{self, Answered, Closed, Forwarded, Held, Left};
pub use world::{Client, Sent, Shared, World, values};

use crate::Millis;
use crate::cache::KeyMaker;
use crate::config::Config;
use crate::worker::host::StreamId;
use crate::worker::{Flow, JOBS_PER_CALLBACK, Worker};

pub const AMBIGUOUS: Fate = Answered(400, "ambiguous-request");
pub const DENIED: Fate = Answered(403, "denied");
pub const UNAVAILABLE: Fate = Answered(503, "access-control-unavailable");
pub const OVERLOADED: Fate = Answered(503, "overloaded");

type Service = Box<dyn Fn(&Sent) -> Option<Says>>;

pub struct Sim {
    pub world: World,
    workers: Vec<Worker>,
    last_ticks: Vec<Millis>,
    /// `None` leaves the check hanging.
    service: Service,
    /// No check before this one is open.
    settled: usize,
}

impl Sim {
    /// The service allows everyone until told otherwise.
    pub fn new(fields: Value) -> Self {
        let (world, workers, last_ticks) = Default::default();
        let mut sim =
            Self { world, workers, last_ticks, service: Box::new(|_| Some(allow())), settled: 0 };
        sim.add_worker(fields.clone());
        sim.add_worker(fields);
        sim
    }

    pub fn with_defaults(policy: Value) -> Self {
        Self::new(json!({ "defaults": policy }))
    }

    pub fn with_rule(mut rule: Value) -> Self {
        rule["name"] = "only".into();
        Self::new(json!({ "rules": [rule] }))
    }

    /// As a configuration update does: a new worker, on the same shared data.
    pub fn add_worker(&mut self, fields: Value) -> usize {
        let json = configuration(fields);
        let (config, keys) = (Config::load(&json).unwrap(), KeyMaker::new(&[7; 16], &json));
        self.world.worker = self.workers.len();
        self.workers.push(Worker::new(&mut self.world, config, keys, self.workers.len() as u64));
        self.last_ticks.push(self.world.now);
        self.world.worker
    }

    pub fn service_says(&mut self, says: Says) {
        self.service_decides(move |_| Some(says.clone()));
    }

    pub fn service_hangs(&mut self) {
        self.service_decides(|_| None);
    }

    pub fn service_decides(&mut self, service: impl Fn(&Sent) -> Option<Says> + 'static) {
        self.service = Box::new(service);
    }

    /// Sends a request's headers. Any check that it causes stays open.
    pub fn start(&mut self, client: Client) -> StreamId {
        let (id, has_body) = (self.world.clients.len() as StreamId, !client.body.is_empty());
        let headers = client.headers.iter().cloned().collect();
        self.world.clients.push(client);
        self.stream_event(id, |worker, world, now| {
            worker.on_request(world, now, id, headers, has_body)
        });
        id
    }

    pub fn send_body(&mut self, id: StreamId, size: usize, end: bool) -> Flow {
        self.stream_event(id, |worker, world, now| worker.on_body(world, now, id, size, end))
    }

    /// Sends a whole request, lets the service answer, and leaves the stream open.
    pub fn open(&mut self, client: Client) -> StreamId {
        let size = client.body.len();
        let id = self.start(client);
        if size > 0 {
            self.send_body(id, size, true);
        }
        self.settle();
        id
    }

    /// A request from start to end. What it looked like stays in `last`.
    pub fn ask(&mut self, client: Client) -> Fate {
        let id = self.open(client);
        let fate = self.fate(id);
        if fate != Held {
            self.respond(id);
        }
        self.leave(id);
        fate
    }

    pub fn respond(&mut self, id: StreamId) {
        let worker = self.world.client(id).worker;
        self.callback(worker, |worker, world, _| worker.on_response(world, id));
    }

    pub fn leave(&mut self, id: StreamId) {
        self.world.client(id).fate = Left;
        self.workers[self.world.client(id).worker].on_end(id);
    }

    pub fn answer(&mut self, check: usize, says: &Says) {
        self.world.checks[check].open = false;
        let worker = self.world.checks[check].worker;
        self.callback(worker, |worker, world, now| {
            worker.on_answer(world, now, check as u32, &says.answer())
        });
    }

    /// The service answers the open checks, and Envoy times out those that it leaves.
    pub fn settle(&mut self) {
        for check in self.settled..self.world.checks.len() {
            let sent = &self.world.checks[check];
            let late = || (self.world.now >= sent.at + sent.timeout).then(|| made_up(504));
            if let Some(says) = sent.open.then(|| (self.service)(sent).or_else(late)).flatten() {
                self.answer(check, &says);
            }
            self.settled += usize::from(self.settled == check && !self.world.checks[check].open);
        }
    }

    pub fn advance(&mut self, time: Millis) {
        let end = self.world.now + time;
        loop {
            let next = |worker: usize| {
                (self.last_ticks[worker] + self.world.tick_periods[&worker], worker)
            };
            let Some((at, worker)) =
                (0..self.workers.len()).map(next).min().filter(|(at, _)| *at <= end)
            else {
                break;
            };
            self.world.now = self.world.now.max(at);
            self.last_ticks[worker] = self.world.now;
            self.callback(worker, |worker, world, now| worker.on_tick(world, now));
            self.settle();
        }
        self.world.now = end;
    }

    pub fn fate(&self, id: StreamId) -> Fate {
        self.world.clients[id as usize].fate
    }

    pub fn count(&self, fate: Fate) -> usize {
        self.world.clients.iter().filter(|client| client.fate == fate).count()
    }

    pub fn last(&self) -> &Client {
        self.world.clients.last().unwrap()
    }

    /// A header of the last request, as the unit would get it.
    pub fn upstream(&self, name: &str) -> Vec<String> {
        values(&self.last().headers, name)
    }

    pub fn checks(&self) -> usize {
        self.world.checks.len()
    }

    /// After a tick on each worker, as a scrape would see it.
    pub fn metric(&mut self, name: &str) -> i64 {
        for worker in 0..self.workers.len() {
            self.callback(worker, |worker, world, now| worker.on_tick(world, now));
        }
        let name = format!("cu_router.{name}");
        self.world.metrics.iter().find(|(known, _)| *known == name).expect(&name).1
    }

    fn stream_event(
        &mut self,
        id: StreamId,
        event: impl FnOnce(&mut Worker, &mut World, Millis) -> Flow,
    ) -> Flow {
        let worker = self.world.client(id).worker;
        let flow = self.callback(worker, event);
        if flow == Flow::Continue && self.fate(id) != Forwarded {
            self.world.change_fate(id, Held, Forwarded);
        }
        flow
    }

    fn callback<T>(
        &mut self,
        worker: usize,
        event: impl FnOnce(&mut Worker, &mut World, Millis) -> T,
    ) -> T {
        (self.world.worker, self.world.outcomes) = (worker, 0);
        let now = self.world.now;
        let result = event(&mut self.workers[worker], &mut self.world, now);
        assert!(self.world.outcomes <= JOBS_PER_CALLBACK, "Envoy's stack would overflow");
        result
    }
}
