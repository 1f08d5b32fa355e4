//! The header changes that send an allowed request to its unit.

use std::borrow::Cow;

use crate::config::Config;
use crate::guard::Guarded;
use crate::headers::{Edit, Headers, same_name};
use crate::refusal::Refusal;
use crate::request::Request;
use crate::rule::Rule;
use crate::tags::Tags;
use crate::verdict::Allow;

pub fn edits<'a>(
    config: &'a Config,
    rule: &'a Rule,
    headers: &'a Headers,
    tags: &Tags,
    allow: &Allow<'a>,
    guarded: &'a Guarded,
) -> Result<Vec<Edit<'a>>, Refusal> {
    let mut edits = Vec::with_capacity(8);

    for (name, _) in headers.iter() {
        if config.own_headers.iter().any(|own| same_name(name, own.as_bytes())) {
            edits.push(Edit::Remove(name));
        }
    }

    if let Some(rewrite) = &rule.modify.path {
        let path = rewrite.apply(&Request::read(headers)?, tags)?;
        edits.push(Edit::Set(":path", path.into_bytes().into()));
    }
    rule.modify.request_headers.append_to(&mut edits, tags);

    // The client's copies are gone by now, and adding costs Envoy less than setting.
    for (name, value) in config.access_control.identity_headers.iter().zip(&allow.identity) {
        edits.push(Edit::Add(name, Cow::Borrowed(value)));
    }
    let target = guarded.target();
    if let Some(name) = &config.targets.scheme_header {
        edits.push(Edit::Add(name, target.scheme().as_bytes().into()));
    }
    let authority = target.authority().as_bytes().into();
    edits.push(match &config.targets.header {
        Some(name) => Edit::Add(name, authority),
        None => Edit::Set(":authority", authority),
    });
    Ok(edits)
}
