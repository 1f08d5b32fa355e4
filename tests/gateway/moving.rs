//! The commands of docs/texera.md, in order, under traffic on two proxies.

use crate::harness::{
    Plan, Site, Tally, Traffic, Version, chart, manual, served_by_cu_router, version,
};

/// The time that Envoy takes to compile the module seems to count against it, so a busy machine needs this much.
const DRAIN: u32 = 30;

fn commands(heading: &str) -> Vec<String> {
    manual::blocks("texera.md", heading, "sh")
}

/// Runs commands under traffic, and holds what the clients saw against that step's row in the manual.
/// Returns what everyone outside the trial saw.
async fn step(site: &Site, name: &str, commands: &str) -> Tally {
    let traffic = Traffic::start(site).await;
    site.shell(commands).await.unwrap();
    let report = traffic.finish(site).await;
    eprintln!("{name}: {report:?}");

    let [requests, sockets] = &manual::row("texera.md", name)[..] else { panic!("two cells") };
    assert!(report.everyone.errors.is_empty(), "{name}");
    if requests == "None" {
        assert!(report.trial.errors.is_empty(), "{name}");
    } else {
        assert!(requests.starts_with("Only those with `x-try`"));
        assert!(report.trial.errors.keys().all(|it| requests.contains(&it.to_string())), "{name}");
    }
    let dropped = match sockets.as_str() {
        "All close" => 2 * site.proxies.len(),
        "Stay open" => 0,
        other => panic!("the manual says {other:?}"),
    };
    assert_eq!(report.dropped_sockets, dropped, "{name}");
    report.everyone
}

#[tokio::test]
async fn texera_moves_over_changes_and_moves_back_at_the_cost_that_the_manual_gives() {
    let plan = Plan { start_v8: false, certificate: true, proxies: 2, ..Plan::default() };
    let mut site = Site::start(Plan { drain_seconds: DRAIN, ..plan }).await;
    for block in commands("Prepare the proxies") {
        site.shell(&block).await.unwrap();
    }
    site.replace_proxies().await;
    site.write_values().await;

    let watch = "Watch it in shadow mode";
    assert_eq!(step(&site, watch, &commands(watch)[0]).await.by_cu_router, 0);
    for proxy in &site.proxies {
        assert!(proxy.stat(r"cu_router\.shadow\..*\.agrees$").await > 0);
        assert_eq!(proxy.stat(r"cu_router\.shadow\..*\.outcome\.([^a]|a[^g])").await, 0);
    }

    let install = "Install it as a trial";
    assert_eq!(step(&site, install, &commands(install)[0]).await.by_cu_router, 0);
    let answers = site.shell(&commands("Try it")[0]).await.unwrap();
    let (first, second) = answers.split_once("HTTP/1.1 400").unwrap();
    assert!(first.starts_with("HTTP/1.1 200") && first.contains("x-cu-target"), "{first}");
    assert!(second.contains("x-cu-router-reason"), "{second}");

    let moved = step(&site, "Move everyone", &commands("Move everyone")[0]).await;
    assert!(moved.by_cu_router > 0);

    site.registry.image = site.registry.push_another("next");
    site.edit_values("Change the configuration");
    for change in ["Change the configuration", "Turn on downloads", "Change the image"] {
        assert_eq!(step(&site, change, &commands(change)[0]).await.by_ext_authz, 0);
    }
    for proxy in &site.proxies {
        assert_eq!(site.download().send(proxy.http()).await.echo().unit, "unit-1");
        let listeners = proxy.admin("/config_dump?resource=dynamic_listeners").await;
        assert!(listeners.contains(r#"\"allowFor\":\"5s\""#));
        assert!(listeners.contains(&site.registry.latest_module_sha256()));
    }
    chart::check(&site.objects().await);

    let back = commands("Move back");
    assert!(step(&site, "Hand the requests back", &back[0]).await.by_ext_authz > 0);
    assert_eq!(step(&site, "Uninstall after that", &back[1]).await.by_cu_router, 0);
    assert!(!site.objects().await.contains("cu-router"));
}

#[tokio::test]
async fn a_direct_uninstall_hands_the_paths_back_and_on_1_9_costs_only_a_moment_of_errors() {
    let site = Site::start(Plan { drain_seconds: DRAIN, ..Plan::default() }).await;
    site.deploy(&["downloads.enabled=true"]).await;
    // Requests could crash an older proxy, as the manual says.
    let traffic = if version() == Version::V1_9 { Some(Traffic::start(&site).await) } else { None };

    site.shell(&commands("Move back")[1]).await.unwrap();

    site.settle().await;
    assert!(!served_by_cu_router(&site.send(&site.statistics()).await.echo()));
    if let Some(traffic) = traffic {
        let seen = traffic.finish(&site).await.everyone;
        eprintln!("{seen:?}");
        assert!(seen.errors.keys().all(|status| [403, 500, 503].contains(status)));
        assert!(seen.by_cu_router > 0 && seen.by_ext_authz > 0);
    }
}
