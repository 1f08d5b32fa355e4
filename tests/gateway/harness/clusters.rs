//! The forward-proxy clusters on a site's proxies.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{Site, items, text};

/// Envoy Gateway's versions agree on this, but not on the type's name or on `lb_policy`.
const FORWARD_PROXY: &str =
    "type.googleapis.com/envoy.extensions.clusters.dynamic_forward_proxy.v3.ClusterConfig";

/// Each as its proxy, its name and the time of its last update.
pub struct ForwardProxyClusters(BTreeSet<[String; 3]>);

impl ForwardProxyClusters {
    pub async fn of(site: &Site) -> Self {
        let mut found = BTreeSet::new();
        for proxy in &site.proxies {
            let dump = proxy.admin("/config_dump?resource=dynamic_active_clusters").await;
            let dump: Value = serde_json::from_str(&dump).unwrap();
            for entry in items(&dump["configs"]) {
                let (cluster, updated) = (&entry["cluster"], text(&entry["last_updated"]));
                if cluster["cluster_type"]["typed_config"]["@type"] == FORWARD_PROXY {
                    found.insert([&proxy.name, text(&cluster["name"]), updated].map(String::from));
                }
            }
        }
        assert!(!found.is_empty(), "Texera's own route has one");
        Self(found)
    }

    /// The names of those that a proxy has since replaced or removed.
    pub async fn disturbed(&self, site: &Site) -> BTreeSet<String> {
        let now = Self::of(site).await;
        self.0.difference(&now.0).map(|[_, name, _]| name.clone()).collect()
    }
}
