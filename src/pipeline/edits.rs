//! The header changes that send an allowed request to its unit, and those of its response.

use super::guard::Guarded;
use super::verdict::Allow;
use crate::http::headers::{Edit, Edits, same_name};
use crate::http::path;
use crate::http::refusal::{Reason, Result};
use crate::http::request::Request;
use crate::model::allow_list::Targets;
use crate::model::rule::{HeaderChanges, Modify, Rewrite};
use crate::model::tags::Tags;
use crate::model::template::Template;

/// Removes the client's copies of the headers that only the filter may write.
pub fn remove_forged(edits: &mut Edits, own_headers: &[String], request: &Request) {
    for (name, _) in request.headers.iter() {
        if own_headers.iter().any(|own| same_name(name, own.as_bytes())) {
            edits.push(Edit::Remove, name, "");
        }
    }
}

/// It comes before the filter adds its own headers, so it cannot touch those.
pub fn remove_as_asked(edits: &mut Edits, allow: &Allow) {
    allow.remove.iter().for_each(|name| edits.push(Edit::Remove, name, ""));
}

pub fn add_client_headers(edits: &mut Edits, allow: &Allow) {
    allow.client_headers.iter().for_each(|(name, value)| edits.push(Edit::Add, name, value));
}

pub fn modify_request(
    edits: &mut Edits,
    modify: &Modify,
    request: &Request,
    tags: &Tags,
) -> Result<()> {
    if let Some(rewrite) = &modify.path {
        edits.push(Edit::Set, ":path", rewrite_path(rewrite, request, tags)?);
    }
    modify_headers(edits, &modify.request_headers, tags);
    Ok(())
}

pub fn modify_headers(edits: &mut Edits, changes: &HeaderChanges, tags: &Tags) {
    let render = |value: &Template| Some(value.verbatim(tags)?.trim_ascii().to_vec());
    changes.remove.iter().for_each(|name| edits.push(Edit::Remove, name, ""));
    for (name, value) in &changes.set {
        match render(value) {
            Some(value) => edits.push(Edit::Set, name, value),
            // Or the client's copy would pass for the rule's.
            None => edits.push(Edit::Remove, name, ""),
        }
    }
    for (name, value) in &changes.add {
        render(value).into_iter().for_each(|value| edits.push(Edit::Add, name, value));
    }
}

/// The client's copies are gone by now, and adding costs Envoy less than setting.
pub fn add_identity(edits: &mut Edits, names: &[String], values: &[&serde_bytes::Bytes]) {
    names.iter().zip(values).for_each(|(name, value)| edits.push(Edit::Add, name, value));
}

pub fn set_target(edits: &mut Edits, targets: &Targets, guarded: &Guarded) {
    let target = guarded.target();
    if let Some(name) = &targets.scheme_header {
        edits.push(Edit::Add, name, target.scheme());
    }
    match &targets.header {
        Some(name) => edits.push(Edit::Add, name, target.authority()),
        None => edits.push(Edit::Set, ":authority", target.authority()),
    }
}

/// The new path, with the client's query.
fn rewrite_path(rewrite: &Rewrite, request: &Request, tags: &Tags) -> Result<String> {
    let (Rewrite::Prefix { with, .. } | Rewrite::Regex { with, .. }) = rewrite;
    let with = with.escaped(tags).ok_or_else(|| {
        Reason::AmbiguousRequest.because("The request lacks a tag that its new path needs.")
    })?;
    let mut new = match rewrite {
        Rewrite::Prefix { matched, .. } => with + request.path.get(*matched..).unwrap_or_default(),
        Rewrite::Regex { pattern, .. } => {
            pattern.compiled.replace(&request.path, with).into_owned()
        }
    };
    if !new.starts_with('/') {
        new.insert(0, '/');
    }
    // Harmless pieces can add up to a dot segment.
    path::normalize(&new)?;
    Ok(new + request.split_at_query().1)
}
