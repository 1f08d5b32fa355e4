//! Holds every target against `targets.allow`.

use crate::http::refusal::{Reason, Refusal, Result};
use crate::http::target::Target;
use crate::model::allow_list::Targets;

/// A target that has passed. Only this file can make one, and forwarding takes nothing else.
pub struct Guarded<'a>(Target<'a>);

impl<'a> Guarded<'a> {
    pub fn target(&self) -> &Target<'a> {
        &self.0
    }
}

pub fn guard<'a>(targets: &Targets, target: Target<'a>) -> Result<Guarded<'a>> {
    let refusal = if targets.entry_for(&target).is_none() {
        Reason::TargetNotAllowed
            .because("The unit's address is not one that this gateway may reach.")
    } else if target.is_tls() && targets.scheme_header.is_none() {
        Reason::TlsUnavailable.because("The unit needs TLS, which this gateway is not set up for.")
    } else {
        return Ok(Guarded(target));
    };
    Err(Refusal { target: Some(target.authority().to_owned()), ..refusal })
}
