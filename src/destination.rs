//! Chooses where an allowed request goes: the recorded URI, or an outbound.

use std::borrow::Cow;
use std::hash::Hasher;

use siphasher::sip::SipHasher24;

use crate::refusal::{Reason, Refusal};
use crate::rule::Rule;
use crate::tags::{TagId, Tags};
use crate::target::{Host, Scheme, Target};
use crate::template::Template;
use crate::verdict::Allow;

pub struct Branch {
    pub weight: u32,
    pub destination: Destination,
}

pub enum Destination {
    Recorded,
    Tags(Vec<(TagId, String)>),
}

pub struct Outbound {
    #[cfg_attr(target_os = "wasi", allow(dead_code, reason = "for the command"))]
    pub name: String,
    /// `None` takes any value.
    pub selector: Vec<(TagId, Option<String>)>,
    pub host: Template,
    pub port: Template,
    pub scheme: Scheme,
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

/// The same on every worker and proxy. Changing it would move units between branches on upgrade.
pub fn sticky_roll(rule: &Rule, tags: &Tags) -> Option<u32> {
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

/// The target, and the outbound that built it if one did. `outbounds` has the most specific first.
pub fn resolve<'a>(
    outbounds: &'a [Outbound],
    destination: &Destination,
    tags: &Tags,
    allow: &Allow<'a>,
) -> Result<(Target<'a>, Option<&'a Outbound>), Refusal> {
    if allow.is_blank() {
        return Err(Reason::NoTarget
            .because("The access-control service named neither a unit nor a caller."));
    }
    let overlay = match (destination, &allow.recorded) {
        (Destination::Recorded, Some(Ok(target))) => return Ok((target.clone(), None)),
        (Destination::Recorded, Some(Err(flaw))) => {
            return Err(Reason::BadTarget.because(flaw.sentence()));
        }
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
    Ok((target, Some(outbound)))
}

impl Outbound {
    /// Those that go into its address.
    pub fn tags(&self) -> impl Iterator<Item = TagId> {
        self.host.tags().chain(self.port.tags())
    }

    pub fn build<'t>(
        &self,
        value_of: impl Fn(TagId) -> Option<&'t [u8]>,
    ) -> Option<Target<'static>> {
        let text = render(&self.host, |tag| value_of(tag).filter(|value| is_label(value)))?;
        let target = Target::new(Host::parse(&text)?, self.port(value_of)?, self.scheme);
        // In `10.0.0.{cuid}`, 010 is unit 10 to the service and, being octal, host 8 to a resolver.
        let respelled = target.ip().is_some() && !text.starts_with('[') && target.host() != text;
        (!respelled).then_some(target)
    }

    pub fn port<'t>(&self, value_of: impl Fn(TagId) -> Option<&'t [u8]>) -> Option<u16> {
        let digits = |tag| value_of(tag).filter(|value| value.iter().all(u8::is_ascii_digit));
        render(&self.port, digits)?.parse().ok().filter(|port| *port != 0)
    }
}

fn render<'t>(template: &Template, fill: impl Fn(TagId) -> Option<&'t [u8]>) -> Option<String> {
    String::from_utf8(template.render(|tag| fill(tag).map(Cow::Borrowed))?).ok()
}

fn is_label(value: &[u8]) -> bool {
    matches!(value.len(), 1..=63)
        && value.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'-')
        && !value.starts_with(b"-")
        && !value.ends_with(b"-")
}
