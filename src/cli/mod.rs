mod explain;
mod lint;
mod mask;
mod report;

pub use crate::config::error::{ConfigError, Step};
use crate::config::{self, spec};
use crate::model::Config;
pub use explain::Query;
pub use report::*;

/// A configuration that the module would accept.
pub struct Loaded(Config);

pub fn load(json: &[u8]) -> Result<Loaded, ConfigError> {
    config::load(json).map(Loaded)
}

pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(spec::Config);
    schema.insert("title".into(), "cu-router".into());
    schema.to_value()
}

impl Loaded {
    /// As the module logs it, and has it in its `info` metric.
    pub fn fingerprint(&self) -> &str {
        &self.0.fingerprint
    }

    /// What is legal but unlikely to be meant.
    pub fn warnings(&self) -> Vec<ConfigError> {
        lint::warnings(&self.0)
    }

    pub fn explain(&self, query: &Query) -> Report {
        explain::explain(&self.0, query)
    }
}
