//! Moving from Texera's SecurityPolicy to the chart and back, with Texera's objects left alone.

use testbed::{Call, Reply};

use crate::manifests::Manifests;
use crate::site::{STATISTICS, Site, on_every_version};
use crate::xds::Version;

on_every_version!(
    a_trial_takes_only_the_requests_that_ask_for_it,
    after_an_uninstall_texeras_own_route_serves_again,
    the_chart_needs_nothing_of_texeras_own_route,
);

/// Only cu-router writes the target header.
fn by_cu_router(reply: Reply) -> bool {
    let echo = reply.echo();
    assert_eq!((echo.unit.as_str(), echo.header("x-user-id")), ("unit-1", Some("1")));
    echo.header("x-cu-target").is_some()
}

async fn a_trial_takes_only_the_requests_that_ask_for_it(version: Version) {
    let site = Site::start(version, &[r#"route.headers=[{"name":"x-try","value":"yes"}]"#]).await;

    assert!(by_cu_router(site.send(&site.statistics().header("x-try", "yes")).await));
    assert!(!by_cu_router(site.send(&site.statistics()).await));
    assert_eq!(site.send(&Call::get(STATISTICS).header("x-try", "yes")).await.status, 403);
}

async fn after_an_uninstall_texeras_own_route_serves_again(version: Version) {
    let uninstall =
        |manifests: &mut Manifests| manifests.0.retain(|it| it["metadata"]["labels"].is_null());
    let site = Site::start_with(version, &[], uninstall).await;

    assert!(!by_cu_router(site.send(&site.statistics()).await));
    assert_eq!(site.send(&Call::get(STATISTICS)).await.status, 403);
}

async fn the_chart_needs_nothing_of_texeras_own_route(version: Version) {
    let old = ["texera-dynamic-routes", "texera-ext-auth", "texera-dynamic-backend"];
    let site = Site::start_with(version, &[], |manifests| {
        manifests.0.retain(|it| old.iter().all(|name| it["metadata"]["name"] != *name));
    })
    .await;

    assert!(by_cu_router(site.send(&site.statistics()).await));
}
