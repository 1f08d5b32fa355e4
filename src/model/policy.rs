//! Settles a request's policy, field by field.

use crate::Millis;
use crate::http::refusal::{Reason, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policy {
    pub timeout: Millis,
    pub allow_for: Millis,
    pub deny_for: Millis,
    pub stale_for: Millis,
    pub recheck_every: Millis,
    pub recheck_grace: Millis,
}

impl Policy {
    /// How long an allow or a denial can be of use, stale use included.
    pub fn life(&self, allows: bool) -> Millis {
        if allows { self.allow_for + self.stale_for } else { self.deny_for }
    }
}

/// Each field's name and built-in value, in the order of `Policy`.
pub const FIELDS: [(&str, Millis); 6] = [
    ("timeout", 2_000),
    ("allowFor", 10_000),
    ("denyFor", 2_000),
    ("staleFor", 0),
    ("recheckEvery", 30_000),
    ("recheckGrace", 300_000),
];

/// The fields that one place in the configuration sets.
#[derive(Clone, Default)]
pub struct PolicyLayer {
    /// Where it stands, such as `defaults` or `policies.interactive`.
    #[cfg_attr(target_os = "wasi", allow(dead_code, reason = "for the command"))]
    pub origin: String,
    pub values: [Option<Millis>; FIELDS.len()],
}

pub struct Policies {
    pub defaults: PolicyLayer,
    pub overrides: PolicyLayer,
    pub named: Vec<(String, PolicyLayer)>,
    /// Whether a route may name one.
    pub by_route: bool,
}

/// A request's layers, the strongest first: overrides, the rule's, the route's, defaults.
pub struct Layers<'c>(pub [Option<&'c PolicyLayer>; 4]);

impl Policies {
    pub fn named(&self, name: &[u8]) -> Option<&PolicyLayer> {
        self.named.iter().find(|(known, _)| known.as_bytes() == name).map(|(_, layer)| layer)
    }

    /// The shortest `recheckEvery` that any layer sets.
    pub fn shortest_recheck(&self) -> Option<Millis> {
        let named = self.named.iter().map(|(_, layer)| layer);
        let alone = |layer| Layers([Some(layer), None, None, None]).settle().recheck_every;
        named.chain([&self.defaults, &self.overrides]).map(alone).filter(|every| *every > 0).min()
    }

    /// `route` gives the name in the route's metadata, and is only called if routes may have one.
    pub fn layers<'c>(
        &'c self,
        rule: Option<&'c PolicyLayer>,
        route: impl FnOnce() -> Option<Vec<u8>>,
    ) -> Result<Layers<'c>> {
        let unknown =
            || Reason::UnknownPolicy.because("The route names a policy that does not exist.");
        let route = match self.by_route.then(route).flatten() {
            Some(name) => Some(self.named(&name).ok_or_else(unknown)?),
            None => None,
        };
        Ok(Layers([Some(&self.overrides), rule, route, Some(&self.defaults)]))
    }
}

impl Layers<'_> {
    pub fn settle(&self) -> Policy {
        let mut values = FIELDS.map(|(_, built_in)| built_in);
        for layer in self.0.iter().rev().flatten() {
            for (value, set) in values.iter_mut().zip(&layer.values) {
                *value = set.unwrap_or(*value);
            }
        }
        let [timeout, allow_for, deny_for, stale_for, recheck_every, recheck_grace] = values;
        Policy { timeout, allow_for, deny_for, stale_for, recheck_every, recheck_grace }
    }
}
