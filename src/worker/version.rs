//! Says which release and configuration a proxy runs, in a log line and a gauge.

use super::proxy::{MetricId, MetricKind, Proxy};
use crate::model::{Config, Mode};

const VERSION: &str = env!("CARGO_PKG_VERSION");
/// The last line that was logged, so that the other threads do not repeat it.
const ANNOUNCED: &str = "announced";

/// The gauge counts the threads that hold the configuration.
#[derive(Default)]
pub struct Version(Option<MetricId>);

impl Version {
    /// On a tick, which the VM that Envoy only tries a configuration in never gets.
    pub fn announce(&mut self, proxy: &mut dyn Proxy, config: &Config) {
        if self.0.is_some() {
            return;
        }
        let Config { fingerprint, mode, .. } = config;
        let name =
            format!("cu_router.info.version.{}.config.{fingerprint}", VERSION.replace('.', "_"));
        let gauge = *self.0.insert(proxy.define_metric(MetricKind::Gauge, &name));
        proxy.add_to_metric(gauge, 1);

        let mode = if *mode == Mode::Shadow { "shadow" } else { "enforce" };
        let line =
            format!("running version {VERSION} with configuration {fingerprint}, in {mode} mode");
        if proxy.read_plugin_data(ANNOUNCED) != line.as_bytes() {
            proxy.write_plugin_data(ANNOUNCED, line.as_bytes());
            proxy.announce(&line);
        }
    }

    pub fn retire(&mut self, proxy: &mut dyn Proxy) {
        self.0.take().inspect(|gauge| proxy.add_to_metric(*gauge, -1));
    }
}
