//! Makes real things go wrong behind any Envoy, so that each alert has its cause.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Prometheus;
use crate::{Access, Answer, Behaviour, Call, Connection, Service, Socket, Unit, User, until};

/// The parts of a plugin configuration that [`Incidents`] needs.
pub fn configuration() -> Value {
    let tags = json!({"cuid": {"query": "cuid"}});
    json!({
        "cache": {"entries": 1},
        "defaults": {"timeout": "5m", "allowFor": "10m"},
        "policies": {"brittle": {"allowFor": "0s", "recheckEvery": "2s", "recheckGrace": "1s"}},
        "routePolicies": true,
        "rules": [
            {"name": "socket", "match": {"path": {"prefix": "/wsapi"}}, "tags": tags, "policy": "brittle"},
            {"name": "all-other_paths", "tags": tags},
        ],
    })
}

/// User 1 may use `unit`, which is unit 1.
pub struct Incidents<'a> {
    pub prometheus: &'a Prometheus,
    pub listener: SocketAddr,
    pub service: &'a Service,
    pub unit: &'a Unit,
    /// The `cluster` label of the service's cluster.
    pub cluster: &'a str,
}

impl Incidents<'_> {
    /// Raises every alert but those for the shadow and for an unknown policy, which depend on the
    /// routes. Those on a ratio come first, while few events are enough to tip it.
    pub async fn run(&self) {
        let Self { prometheus, service, .. } = *self;
        let (token, mut sent) = (User::new(1).token(), 0);
        let mut new_call = |cuid: u32| {
            sent += 1;
            Call::get(format!("/api/pve/pves?cuid={cuid}&number={sent}")).bearer(&token)
        };

        prometheus.assert_not_fired("CuRouterCacheTooSmall").await;
        let new_key = async || self.expect(new_call(1), (200, "")).await;
        prometheus.repeat_until_firing("CuRouterCacheTooSmall", "", new_key).await;

        prometheus.assert_not_fired("CuRouterVerdictsNotCached").await;
        let uri = service.ledger().uris[&1].clone();
        let uncacheable = Answer::status(200).header("cache-control", "no-store");
        service.behave(Behaviour::Canned(uncacheable.header("host", uri)));
        let new_keys = async || {
            for _ in 0..10 {
                self.expect(new_call(1), (200, "")).await;
            }
        };
        let labels = r#"cause="cache-control""#;
        prometheus.repeat_until_firing("CuRouterVerdictsNotCached", labels, new_keys).await;
        service.behave(Behaviour::Normal);

        // One request, so that its counter is never seen to rise.
        prometheus.assert_not_fired("CuRouterTargetsRefused").await;
        service.set_uri(9, "unlisted.test");
        service.grant(1, 9, Access::Read);
        self.expect(new_call(9), (502, "target-not-allowed")).await;
        let labels = r#"rule="all-other_paths", outcome="target-not-allowed""#;
        prometheus.until_firing("CuRouterTargetsRefused", labels).await;

        prometheus.assert_not_fired("CuRouterUnitsUnreachable").await;
        self.unit.stop().await;
        let unreachable = async || self.expect(new_call(1), (503, "")).await;
        prometheus.repeat_until_firing("CuRouterUnitsUnreachable", "", unreachable).await;
        self.unit.restart();

        let outage = [
            ("CuRouterStreamsClosedByOutage", String::new()),
            ("CuRouterChecksFlaky", String::new()),
            (
                "CuRouterAccessControlFailing",
                format!("cause='bad-status', cluster='{}'", self.cluster),
            ),
        ];
        for (alert, _) in &outage {
            prometheus.assert_not_fired(alert).await;
        }
        let handshake = Call::get("/wsapi/workflow-websocket?cuid=1").bearer(&token);
        let mut socket = Socket::open(self.listener, &handshake).await.unwrap();
        service.behave(Behaviour::Canned(Answer::status(500)));
        socket.closed().await;
        for (alert, labels) in &outage {
            let refused =
                async || self.expect(new_call(1), (503, "access-control-unavailable")).await;
            prometheus.repeat_until_firing(alert, labels, refused).await;
        }
        service.behave(Behaviour::Normal);

        prometheus.assert_not_fired("CuRouterOverloaded").await;
        self.overload(|| new_call(2)).await;
        prometheus.until_firing("CuRouterOverloaded", "").await;
        prometheus.until_firing("CuRouterChecksSlow", "").await;
    }

    /// Holds the service's answers back, and sends requests until one is refused.
    async fn overload(&self, mut new_call: impl FnMut() -> Call) {
        rlimit::increase_nofile_limit(u64::MAX).expect("the limit on open files");
        self.service.hold();
        let (mut replies, mut checks) = (JoinSet::new(), self.service.checks());
        let first = loop {
            let connection = Arc::new(Connection::http2(self.listener).await);
            for call in std::iter::repeat_with(&mut new_call).take(100) {
                let connection = connection.clone();
                replies.spawn(async move { connection.send(&call).await });
            }
            checks += 100;
            tokio::select! {
                () = until("the checks arrive", async || self.service.checks() >= checks) => {}
                reply = replies.join_next() => break reply.unwrap().unwrap(),
            }
        };
        assert_eq!(first.outcome(), (503, "overloaded"));
        // Long enough for the checks to count as slow.
        tokio::time::sleep(Duration::from_millis(1500)).await;
        self.service.release();
        replies.join_all().await;
    }

    async fn expect(&self, call: Call, outcome: (u16, &str)) {
        assert_eq!(call.send(self.listener).await.outcome(), outcome, "{}", call.path);
    }
}
