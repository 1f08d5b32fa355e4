//! Requests and sockets that run on every proxy while a site is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use testbed::{Call, Echo, Socket, User, pod_name};
use tokio::task::JoinSet;

use super::{ForwardProxyClusters, Site, Version, served_by_cu_router, version};

/// What one kind of user saw of their requests and handshakes.
#[derive(Debug, Default)]
pub struct Tally {
    pub by_ext_authz: u32,
    pub by_cu_router: u32,
    /// By status.
    pub errors: BTreeMap<u16, u32>,
}

#[derive(Debug, Default)]
pub struct Report {
    pub everyone: Tally,
    /// Those who send the trial's header.
    pub trial: Tally,
    /// Of the sockets that were open at the start: two on each proxy, one of them the trial's.
    pub dropped_sockets: usize,
    /// The forward-proxy clusters that were replaced or removed meanwhile.
    pub disturbed_clusters: BTreeSet<String>,
}

pub struct Traffic {
    report: Arc<Mutex<Report>>,
    stopping: Arc<AtomicBool>,
    clients: JoinSet<()>,
    sockets: Vec<Socket>,
    clusters: ForwardProxyClusters,
}

impl Traffic {
    /// The first proxy gets HTTPS, if the site has a certificate.
    pub async fn start(site: &Site) -> Self {
        let mut traffic = Self {
            report: Arc::default(),
            stopping: Arc::default(),
            clients: JoinSet::new(),
            sockets: Vec::new(),
            clusters: ForwardProxyClusters::of(site).await,
        };
        for (index, proxy) in site.proxies.iter().enumerate() {
            let secure = site.plan.certificate && index == 0;
            let listener = if secure { site.https().await } else { proxy.http() };
            for trial in [false, true] {
                let mark =
                    |call: Call| if trial { call.header("x-try", "cu-router") } else { call };
                let handshake = mark(site.workflow_socket());
                traffic.sockets.push(Socket::open(listener, &handshake).await.unwrap());
                let client = Client {
                    listener,
                    trial,
                    requests: [site.statistics(), Call::get("/jupyter/1/lab")].map(mark),
                    handshake,
                    unauthorized: unauthorized(site).map(mark),
                    report: traffic.report.clone(),
                };
                traffic.clients.spawn(client.run(traffic.stopping.clone()));
            }
        }
        traffic
    }

    /// Goes on until the site has settled and drained. No proxy may have died or been at risk of it,
    /// and no unauthorized request may have reached a unit.
    pub async fn finish(mut self, site: &Site) -> Report {
        site.settle().await;
        site.drained().await;
        self.stopping.store(true, SeqCst);
        self.clients.join_all().await;
        assert_eq!(site.units[1].requests(), 0);

        let mut report = std::mem::take(&mut *self.report.lock().unwrap());
        report.disturbed_clusters = self.clusters.disturbed(site).await;
        // Envoy before 1.39 can crash on this, but seldom does under so little traffic.
        let all_by_ext_authz = [&report.everyone, &report.trial]
            .iter()
            .all(|it| it.by_cu_router == 0 && it.errors.is_empty());
        for cluster in &report.disturbed_clusters {
            let was_idle = cluster.contains("/cu-router/") && all_by_ext_authz;
            assert!(was_idle || version() == Version::V1_9, "{cluster} changed under requests");
        }
        for socket in &mut self.sockets {
            report.dropped_sockets += usize::from(!socket.is_open().await);
        }
        report
    }
}

/// Requests for unit 2, which none of these clients may use.
fn unauthorized(site: &Site) -> [Call; 4] {
    let call = || Call::get("/api/executions/7/stats/8?cuid=2");
    let unit = format!("{}:8085", pod_name(2));
    [
        call().bearer(&site.token),
        call().bearer(&User::new(3).token()).header("x-user-id", "2"),
        call().host(&unit),
        call().header("x-cu-target", &unit).header("x-cu-scheme", "http"),
    ]
}

struct Client {
    listener: SocketAddr,
    trial: bool,
    requests: [Call; 2],
    handshake: Call,
    unauthorized: [Call; 4],
    report: Arc<Mutex<Report>>,
}

impl Client {
    async fn run(self, stopping: Arc<AtomicBool>) {
        for unauthorized in self.unauthorized.iter().cycle() {
            // So that the last round is wholly after the change.
            let last = stopping.load(SeqCst);
            for call in &self.requests {
                let reply = call.send(self.listener).await;
                self.count(if reply.status == 200 { Ok(reply.echo()) } else { Err(reply.status) });
            }
            let socket = Socket::open(self.listener, &self.handshake).await;
            self.count(socket.map(|it| it.echo).map_err(|refusal| refusal.status));
            assert!(unauthorized.send(self.listener).await.status >= 400, "{unauthorized:?}");
            if last {
                return;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    fn count(&self, outcome: Result<Echo, u16>) {
        let mut report = self.report.lock().unwrap();
        let tally = if self.trial { &mut report.trial } else { &mut report.everyone };
        match outcome {
            Ok(echo) => {
                let identified = echo.unit == "unit-1" && echo.header("x-user-id") == Some("1");
                assert!(identified || echo.unit == "jupyter", "{echo:?}");
                tally.by_cu_router += u32::from(served_by_cu_router(&echo));
                tally.by_ext_authz += u32::from(!served_by_cu_router(&echo));
            }
            Err(status) => *tally.errors.entry(status).or_default() += 1,
        }
    }
}
