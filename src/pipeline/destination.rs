//! Chooses where an allowed request goes: the recorded URI, or an outbound.

use std::hash::Hasher;

use siphasher::sip::SipHasher24;

use super::verdict::Allow;
use crate::http::refusal::{Reason, Result};
use crate::http::request::Request;
use crate::http::target::Target;
use crate::model::allow_list::Targets;
use crate::model::outbound::{Destination, Outbound};
use crate::model::rule::Rule;
use crate::model::tags::{TagId, Tags};

/// A bare 200 shows no sign that anything was checked, so the rule must ask for it.
pub fn require_identity_or_target(rule: &Rule, allow: &Allow) -> Result<()> {
    if allow.is_blank() && !rule.allow_anonymous {
        return Err(Reason::NoTarget
            .because("The access-control service named neither a unit nor a caller."));
    }
    Ok(())
}

/// Takes a branch of the rule's split. `roll` is random, and counts unless the request is sticky.
pub fn branch<'r>(rule: &'r Rule, tags: &Tags, roll: u32) -> &'r Destination {
    let total: u64 = rule.split.iter().map(|branch| u64::from(branch.weight)).sum();
    // Scaling, not a remainder: when a branch gains weight, it keeps those it had.
    let mut point = (u64::from(sticky_roll(rule, tags).unwrap_or(roll)) * total) >> 32;
    for branch in &rule.split {
        match point.checked_sub(branch.weight.into()) {
            Some(rest) => point = rest,
            None => return &branch.destination,
        }
    }
    &Destination::Recorded
}

/// For each branch that has weight: a roll that takes it, and its share in percent.
#[cfg(not(target_family = "wasm"))]
pub fn branches(rule: &Rule) -> impl Iterator<Item = (u32, f64)> {
    let weights = || rule.split.iter().map(|branch| u64::from(branch.weight));
    let total: u64 = weights().sum();
    weights().filter(|weight| *weight > 0).scan(0, move |before, weight| {
        let start = std::mem::replace(before, *before + weight);
        Some(((start << 32).div_ceil(total) as u32, 100.0 * weight as f64 / total as f64))
    })
}

/// The same on every worker and proxy. Changing it would move units between branches on upgrade.
fn sticky_roll(rule: &Rule, tags: &Tags) -> Option<u32> {
    if rule.sticky_by.is_empty() {
        return None;
    }
    let mut hasher = SipHasher24::new();
    for &tag in &rule.sticky_by {
        hasher.write(tags.get(tag)?);
        hasher.write(b"\n");
    }
    Some(hasher.finish() as u32)
}

/// The target, and the outbound that built it if one did. `None` leaves the routing to Envoy.
/// `outbounds` has the most specific first.
pub fn resolve<'a>(
    outbounds: &'a [Outbound],
    destination: &Destination,
    tags: &Tags,
    allow: &Allow<'a>,
) -> Result<Option<(Target<'a>, Option<&'a Outbound>)>> {
    let overlay = match (destination, &allow.recorded) {
        (Destination::Recorded, Some(Ok(target))) => return Ok(Some((target.clone(), None))),
        (Destination::Recorded, Some(Err(error))) => {
            return Err(Reason::BadTarget.because(error.message()));
        }
        (Destination::Route, _) => return Ok(None),
        (Destination::Recorded, None) => &[][..],
        (Destination::Tags(overlay), _) => overlay,
    };
    let value_of = |tag| match overlay.iter().find(|(id, _)| *id == tag) {
        Some((_, value)) => Some(value.as_bytes()),
        None => tags.get(tag),
    };
    let selected = |(tag, wanted): &(TagId, Option<String>)| {
        value_of(*tag).is_some_and(|value| wanted.as_ref().is_none_or(|w| w.as_bytes() == value))
    };
    let outbound = outbounds.iter().find(|outbound| outbound.selector.iter().all(selected));
    let outbound = outbound.ok_or_else(|| {
        Reason::NoTarget.because("No address is known for the unit: no outbound applies.")
    })?;
    // Such an allow, as Texera's for Jupyter, vouches for the target that it names and no other.
    if allow.is_anonymous() && outbound.tags().any(|tag| overlay.iter().all(|(id, _)| *id != tag)) {
        return Err(Reason::NoTarget
            .because("An allow with no identity cannot open an address built from the request."));
    }
    // Trying the next outbound would let a bad tag choose a less specific one.
    let target = outbound.build(value_of).ok_or_else(|| {
        Reason::BadTarget.because("A tag of the request cannot be part of the unit's address.")
    })?;
    Ok(Some((target, Some(outbound))))
}

/// Where a request is going with no help from the filter, as Envoy's forward proxy reads it.
pub fn current_target(targets: &Targets, request: &Request) -> Option<Target<'static>> {
    let header = |name: &Option<String>| request.headers.first(name.as_deref()?);
    let authority = header(&targets.header).unwrap_or(request.authority.as_bytes());
    let is_tls = header(&targets.scheme_header) == Some(b"https");
    let target = Target::parse(authority, if is_tls { 443 } else { 80 }).ok();
    Some(target.filter(|_| !authority.contains(&b'/'))?.or_scheme(|_| is_tls))
}

/// Whether the filter would leave a request going where it is. With no target, the route decides.
pub fn agrees(target: Option<&Target>, going_to: Option<&Target>) -> bool {
    target.is_none() || target == going_to
}
