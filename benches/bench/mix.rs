//! A minute of Texera's traffic, through ext_authz and through cu-router at the same time.

use std::time::Duration;

use futures_util::future::join_all;
use testbed::Behaviour;
use tokio::time::Instant;

use crate::chart::{Bar, Panel};
use crate::deployment::{Deployment, USERS};
use crate::report::{Goal, Report, thousands};
use crate::rounds::quantile;
use crate::session::{Kind, Session, is_refused};
use crate::setup::Setup;

const SERVICE_TAKES: Duration = Duration::from_millis(5);

const KINDS: [(&str, Kind); 4] = [
    ("Socket handshakes", Kind::Socket),
    ("Statistics", Kind::Statistics),
    ("Jupyter page loads", Kind::Jupyter),
    ("Refused redials", Kind::Refused),
];

pub async fn run(report: &mut Report) {
    let sides =
        [Deployment::start(Setup::ExtAuthz, 2).await, Deployment::start(Setup::texera(), 2).await];
    let began = Instant::now();
    // Half a second apart, so that equal bursts do not compete for the client's thread.
    let (theirs, ours) = tokio::join!(
        replay(&sides[0], began),
        replay(&sides[1], began + Duration::from_millis(500))
    );
    assert_eq!(
        (theirs.len(), sides[0].service.checks()),
        (ours.len(), ours.len() as u64),
        "equal loads"
    );

    let (mut rows, mut bars) = (Vec::new(), Vec::new());
    for (label, kind) in KINDS {
        let times = [&theirs, &ours].map(|samples| milliseconds(samples, kind));
        let medians = times.each_ref().map(|times| quantile(times, 0.5));
        let cell =
            |side: usize| format!("{:.2} / {:.1}", medians[side], quantile(&times[side], 0.99));
        let got = medians[1] / medians[0];
        rows.push([
            label.into(),
            thousands(times[0].len() as f64),
            cell(0),
            cell(1),
            format!("{got:.2}"),
        ]);
        bars.push(Bar { label, value: got, range: None });
        if kind == Kind::Statistics {
            report.goals.push(Goal {
                work: "Statistics: p50, to ext_authz's",
                got,
                must: 0.25,
                aim: 0.1,
                decimals: 3,
            });
        }
    }
    let head = [
        "Traffic",
        "Requests",
        "ext_authz p50 / p99, ms",
        "cu-router p50 / p99, ms",
        "p50, to ext_authz's",
    ];
    report.table("mix", head, rows);
    report.panels.push(Panel {
        title: "Texera-like mix: cu-router's median latency, to ext_authz's (less is better)",
        bars,
    });

    let checks = sides.each_ref().map(|side| side.service.recorded());
    let counts = |wanted: &dyn Fn(&str) -> bool| {
        checks
            .each_ref()
            .map(|checks| checks.iter().filter(|check| wanted(&check.path)).count() as f64)
    };
    let saved = |[theirs, ours]: [f64; 2]| 100.0 * (1.0 - ours / theirs);
    let is_jupyter = |path: &str| path.contains("/jupyter/");
    let is_refused = |path: &str| {
        path.split(['?', '&'])
            .filter_map(|pair| pair.strip_prefix("cuid=")?.parse().ok())
            .any(is_refused)
    };
    let (all, without_jupyter) = (counts(&|_| true), counts(&|path| !is_jupyter(path)));
    let groups = [
        ("Workflow sockets and statistics", counts(&|path| !is_jupyter(path) && !is_refused(path))),
        ("Jupyter, with its sockets", counts(&is_jupyter)),
        ("Refused redials", counts(&is_refused)),
        ("All but Jupyter", without_jupyter),
        ("All", all),
    ];
    let row = |(label, counts): (&str, [f64; 2])| {
        [label.into(), thousands(counts[0]), thousands(counts[1]), format!("{:.0}%", saved(counts))]
    };
    report.table(
        "checks",
        ["Checks for", "By ext_authz", "By cu-router", "Saved"],
        groups.map(row),
    );
    report.goals.extend([
        Goal { work: "Checks saved, %", got: saved(all), must: 65.0, aim: 80.0, decimals: 1 },
        Goal {
            work: "The same without Jupyter",
            got: saved(without_jupyter),
            must: 0.1,
            aim: 50.0,
            decimals: 1,
        },
    ]);
}

async fn replay(deployment: &Deployment, began: Instant) -> Vec<(Kind, Duration)> {
    deployment.service.behave(Behaviour::Slow(SERVICE_TAKES));
    deployment.service.record(usize::MAX);
    join_all((1..=USERS).map(|id| Session::new(deployment, id, began).run())).await.concat()
}

fn milliseconds(samples: &[(Kind, Duration)], wanted: Kind) -> Vec<f64> {
    let chosen = samples.iter().filter(|(kind, _)| *kind == wanted);
    chosen.map(|(_, took)| took.as_secs_f64() * 1000.0).collect()
}
