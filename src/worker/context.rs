//! What every part of a worker is handed for the length of one callback.

use super::metrics::Metrics;
use super::proxy::Proxy;
use super::warnings::Warnings;
use crate::Millis;
use crate::model::Config;

pub struct Context<'a> {
    pub proxy: &'a mut dyn Proxy,
    pub now: Millis,
    pub config: &'a Config,
    pub metrics: &'a mut Metrics,
    pub warnings: &'a mut Warnings,
    pub random: &'a mut fastrand::Rng,
}

impl Context<'_> {
    pub fn warn_once(&mut self, kind: &'static str, line: &str) {
        if self.warnings.admit_once(kind) {
            self.proxy.warn(line);
        }
    }

    pub fn warn(&mut self, kind: &'static str, line: impl FnOnce() -> String) {
        if let Some(more) = self.warnings.admit(kind, self.now) {
            self.proxy.warn(&(line() + &more));
        }
    }
}
