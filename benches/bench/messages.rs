//! Messages on open WebSockets.

use futures_util::future::join_all;
use testbed::Socket;
use testbed::bytes::Bytes;

use crate::deployment::Deployment;
use crate::exchange::{Exchange, user};
use crate::report::{Goal, Report};
use crate::rounds::{Pace, Rounds, for_a_turn};
use crate::setup::Setup;

pub async fn run(report: &mut Report) {
    let mut rows = Vec::new();
    for (size, work, bytes, sockets) in [
        ("64 bytes", "Small WebSocket messages: throughput, to the floor's", 64, 32),
        ("1 MiB", "1 MiB WebSocket messages: throughput, to the floor's", 1 << 20, 4),
    ] {
        let message: Bytes = (0..bytes).map(|i: u32| (i % 251) as u8).collect();
        let mut contenders =
            [open(Setup::Floor, sockets).await, open(Setup::texera(), sockets).await];
        let rounds = Rounds::replay(&mut contenders, async |(deployment, sockets)| {
            let echoing = sockets.iter_mut().map(|socket| echo(socket, &message));
            Pace::of(deployment, async { join_all(echoing).await.into_iter().sum() }).await
        })
        .await;
        let throughput = rounds.ratio(1, 0, |pace| pace.per_second);
        let cpu = rounds.ratio(1, 0, |pace| pace.cpu_seconds);
        rows.push([size.into(), throughput.to_string(), cpu.to_string()]);
        report.goals.push(Goal { work, got: throughput.median, must: 0.9, aim: 1.0, decimals: 2 });
    }
    report.table("messages", ["cu-router, to the floor", "Throughput", "Envoy's CPU time"], rows);
}

async fn open(setup: Setup, sockets: usize) -> (Deployment, Vec<Socket>) {
    let deployment = Deployment::start(setup, 1).await;
    let exchange = deployment.fit(Exchange::workflow_socket(&user(1), &user(1).token()));
    let sockets = join_all((0..sockets).map(|_| exchange.open(deployment.envoy.addr()))).await;
    (deployment, sockets)
}

async fn echo(socket: &mut Socket, message: &Bytes) -> usize {
    let round_trip = async || {
        let back = socket.round_trip(message.clone()).await;
        assert!(back.as_ref() == Some(message), "a message came back changed, or not at all");
    };
    for_a_turn(round_trip).await.len()
}
