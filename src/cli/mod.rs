mod explain;
mod lint;
mod mask;
mod reach;
mod report;
mod wiring;

pub use crate::config::error::{ConfigError, PathStep};
use crate::config::{self, spec};
use crate::model::Config;
pub use explain::Query;
pub use report::*;
pub use wiring::{PathMatch, RoutedRule, Wiring};

/// A configuration that the module would accept.
pub struct Loaded {
    config: Config,
    /// The outbounds' names in the order of the file, which the model does not keep.
    outbounds: Vec<String>,
}

pub fn load(json: &[u8]) -> Result<Loaded, ConfigError> {
    let config = config::load(json)?;
    let written: serde_json::Value = serde_json::from_slice(json).unwrap_or_default();
    let outbounds = written.get("outbounds").and_then(|it| it.as_array()).into_iter().flatten();
    let outbounds = outbounds.filter_map(|it| Some(it.get("name")?.as_str()?.into())).collect();
    Ok(Loaded { config, outbounds })
}

pub fn schema() -> serde_json::Value {
    let mut schema = schemars::schema_for!(spec::Config);
    schema.insert("title".into(), "cu-router".into());
    schema.to_value()
}

impl Loaded {
    /// As the module logs it, and has it in its `info` metric.
    pub fn fingerprint(&self) -> &str {
        &self.config.fingerprint
    }

    /// What is legal but unlikely to be meant.
    pub fn warnings(&self) -> Vec<ConfigError> {
        lint::warnings(&self.config, &self.outbounds)
    }

    pub fn wiring(&self) -> Wiring<'_> {
        Wiring::of(&self.config)
    }

    /// The rules with `destination: route` that may take a request on these paths.
    pub fn routed_rules(&self, paths: &PathMatch) -> Vec<RoutedRule<'_>> {
        wiring::routed_rules(&self.config, paths)
    }

    pub fn explain(&self, query: &Query) -> Report {
        explain::explain(&self.config, query)
    }
}
