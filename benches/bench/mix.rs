//! A minute of Texera's traffic, through ext_authz and through cu-router at the same time.

use std::time::Duration;

use futures_util::future::join_all;
use testbed::Behaviour;
use tokio::time::Instant;

use crate::chart::{Bar, Panel};
use crate::deployment::{Deployment, USERS};
use crate::report::{Goal, Report, thousands};
use crate::rounds::quantile;
use crate::session::{Kind, Session};
use crate::setup::Setup;

const SERVICE_TAKES: Duration = Duration::from_millis(5);

pub async fn run(report: &mut Report) {
    let deployments =
        [Deployment::start(Setup::ExtAuthz, 2).await, Deployment::start(Setup::texera(), 2).await];
    let began = Instant::now();
    // Half a second apart, so that equal bursts do not compete for the client's thread.
    let (theirs, ours) = tokio::join!(
        replay(&deployments[0], began, false),
        replay(&deployments[1], began + Duration::from_millis(500), false)
    );
    let checks = deployments.each_ref().map(|deployment| deployment.service.checks() as f64);
    assert_eq!((theirs.len(), checks[0]), (ours.len(), ours.len() as f64), "equal loads");

    let mut rows = Vec::new();
    let mut medians = [0.0; 2];
    for (label, kind) in [
        ("Socket handshakes", Some(Kind::Socket)),
        ("Statistics", Some(Kind::Statistics)),
        ("Jupyter page loads", Some(Kind::Jupyter)),
        ("Refused redials", Some(Kind::Refused)),
        ("All", None),
    ] {
        let times = [&theirs, &ours].map(|samples| milliseconds(samples, kind));
        medians = times.each_ref().map(|times| quantile(times, 0.5));
        let cell =
            |side: usize| format!("{:.2} / {:.1}", medians[side], quantile(&times[side], 0.99));
        rows.push([label.into(), thousands(times[0].len() as f64), cell(0), cell(1)]);
    }
    let head = ["Traffic", "Requests", "ext_authz p50 / p99, ms", "cu-router p50 / p99, ms"];
    report.table("mix", head, rows);

    deployments[1].envoy.until_looked_up(ours.len() as u64).await;
    let misses = deployments[1].envoy.metric("cache.misses").await as f64;
    let row = [
        thousands(checks[0]),
        thousands(checks[1]),
        format!("{:.0}%", 100.0 * (1.0 - checks[1] / checks[0])),
        thousands(deployments[1].envoy.metric("streams.rechecks").await as f64),
        format!("{:.0}%", 100.0 * (1.0 - misses / ours.len() as f64)),
    ];
    let head = ["Checks by ext_authz", "By cu-router", "Saved", "Rechecks", "Requests that hit"];
    report.table("checks", head, [row]);

    // The median request is a Jupyter asset, so this is about the best that any filter could do.
    let bare = replay(&Deployment::start(Setup::Floor, 2).await, Instant::now(), true).await;
    let bare = quantile(&milliseconds(&bare, Some(Kind::Jupyter)), 0.5);
    let row =
        ["Jupyter page loads".into(), format!("{bare:.2}"), format!("{:.3}", bare / medians[0])];
    report.table("mix-floor", ["With no filter", "p50, ms", "To ext_authz's p50 of all"], [row]);

    let (work, got) = ("Texera-like mix: p50, to ext_authz's", medians[1] / medians[0]);
    report.goals.push(Goal { work, got, must: 0.2, aim: 0.05, decimals: 3 });
    let bars = |values: [f64; 2]| {
        let bar = |label, value: f64| Bar { label, value: value / values[0], range: None };
        vec![bar("ext_authz", values[0]), bar("cu-router", values[1])]
    };
    report.panels.extend([
        Panel { title: "Texera-like mix: median latency (less is better)", bars: bars(medians) },
        Panel {
            title: "Texera-like mix: checks, with rechecks (less is better)",
            bars: bars(checks),
        },
    ]);
}

async fn replay(
    deployment: &Deployment,
    began: Instant,
    only_jupyter: bool,
) -> Vec<(Kind, Duration)> {
    deployment.service.behave(Behaviour::Slow(SERVICE_TAKES));
    join_all((1..=USERS).map(|id| Session::new(deployment, id, began).run(only_jupyter)))
        .await
        .concat()
}

fn milliseconds(samples: &[(Kind, Duration)], only: Option<Kind>) -> Vec<f64> {
    let chosen = samples.iter().filter(|(kind, _)| only.is_none_or(|only| only == *kind));
    chosen.map(|(_, took)| took.as_secs_f64() * 1000.0).collect()
}
