//! Reads the configuration. `spec` is what users write; the other files check it and turn it
//! into what each step needs, so that nothing is left to go wrong at request time.

mod access_control;
mod block;
pub mod error;
mod fingerprint;
mod modify;
mod names;
mod outbounds;
mod patterns;
mod policies;
pub mod regexes;
mod rules;
mod scope;
mod shapes;
pub mod spec;
mod targets;

use crate::model::rule::Rule;
use crate::model::tags::TagNames;
use crate::model::{Config, Mode};
use error::{At, ConfigError, Result, bad, in_range, invalid};

pub const MAX_BYTES: usize = 1 << 20;
const MAX_ENTRIES: u64 = 1 << 20;

pub fn load(json: &[u8]) -> Result<Config> {
    let spec = parse(json)?;
    let mut access_control = access_control::compile(&spec.access_control).at("accessControl")?;
    let mut own_headers = access_control.identity_headers.clone();
    let targets = spec.targets.as_ref().map(|spec| targets::compile(spec, &mut own_headers));
    let targets = targets.transpose().at("targets")?.unwrap_or_default();
    let block = spec.block.as_deref().unwrap_or_default();
    let block = block::compile(block, &access_control.identity_headers).at("block")?;
    let entries = in_range(spec.cache.entries, 1, MAX_ENTRIES).at("entries").at("cache")?;
    let policies = policies::compile(&spec)?;

    let mut shared = scope::Shared::new(own_headers, &access_control.credential_params);
    let rules = rules::compile(&spec, &policies, &mut shared).at("rules")?;
    if spec.targets.is_none() && rules.iter().any(Rule::sets_a_target) {
        return invalid(
            "missing field `targets`",
            "add it, or give every rule `destination: route`",
        );
    }
    let outbounds = outbounds::compile(&spec.outbounds, &targets, &shared).at("outbounds")?;
    let scope::Shared { own_headers, tag_headers, query_names, tag_names, .. } = shared;
    let rules = rules
        .into_iter()
        .map(|rule| rules::finish(rule, &outbounds, &access_control, &tag_names))
        .collect();
    access_control.tag_headers = tag_headers;
    let (cache_entries, tag_names) = (entries as u32, TagNames(tag_names));
    Ok(Config {
        fingerprint: fingerprint::of(&spec),
        mode: mode(spec.mode.as_deref()).at("mode")?,
        block,
        access_control,
        targets,
        cache_entries,
        policies,
        rules,
        outbounds,
        own_headers,
        query_names,
        tag_names,
    })
}

fn mode(text: Option<&str>) -> Result<Mode> {
    match text {
        None | Some("enforce") => Ok(Mode::Enforce),
        Some("shadow") => Ok(Mode::Shadow),
        Some(other) => bad(other, "is not a mode", "write enforce or shadow"),
    }
}

fn parse(json: &[u8]) -> Result<spec::Config> {
    if json.len() > MAX_BYTES {
        let problem = format!("the configuration is {} bytes", json.len());
        return invalid(problem, "keep it within 1 MiB");
    }
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
    if json.trim_ascii().is_empty() {
        let hint = "set at least accessControl.cluster and targets.allow";
        return invalid("the configuration is empty", hint);
    }
    let mut reader = serde_json::Deserializer::from_slice(json);
    let spec = serde_path_to_error::deserialize(&mut reader)
        .map_err(|error| ConfigError::from_json(error.inner(), Some(error.path())))?;
    reader.end().map_err(|error| ConfigError::from_json(&error, None))?;
    Ok(spec)
}
