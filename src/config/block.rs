//! Checks `block`.

use super::error::{At, Result, at_most, bad, each, invalid};
use super::shapes::{AnyValue, Map};
use super::{names, spec};
use crate::http::target::{Target, split_port};
use crate::model::block::{BlockList, Identity};

const MAX_ENTRIES: usize = 10_000;

pub fn compile(specs: &[spec::Block], identity_headers: &[String]) -> Result<BlockList> {
    at_most(specs.len(), MAX_ENTRIES)?;
    let mut list = BlockList::default();
    each(specs, |spec| {
        match (&spec.identity, &spec.target) {
            (Some(headers), None) => {
                let headers = identity(headers, identity_headers).at("identity")?;
                for spelling in spellings(&headers) {
                    insert_sorted(&mut list.identities, spelling);
                }
            }
            (None, Some(text)) => insert_sorted(&mut list.targets, target(text).at("target")?),
            _ => {
                return invalid(
                    "an entry takes one `identity` or one `target`",
                    "write an entry for each",
                );
            }
        }
        Ok(())
    })?;
    Ok(list)
}

fn insert_sorted<T: Ord>(list: &mut Vec<T>, item: T) {
    if let Err(place) = list.binary_search(&item) {
        list.insert(place, item);
    }
}

fn identity(spec: &Map<AnyValue>, known: &[String]) -> Result<Vec<(String, String)>> {
    if spec.0.is_empty() {
        return invalid(
            "it is empty, and would block everyone",
            "write {x-user-id: \"7\"} or the like",
        );
    }
    spec.each(|name, value| {
        if !known.contains(&names::header(name)?) {
            let hint = format!("use one of accessControl.identityHeaders: {}", known.join(", "));
            return bad(name, "is not an identity header, so it would block no one", &hint);
        }
        match value {
            AnyValue::Text(text) => Ok((name.to_ascii_lowercase(), names::line(text.trim())?)),
            // YAML would have read 007 as 7.
            _ => invalid("this is not a header's value", "write a string, in quotes"),
        }
    })
}

/// A service may write a name in UTF-8 or, as Jetty does, in Latin-1.
fn spellings(headers: &[(String, String)]) -> impl Iterator<Item = Identity> {
    let latin1 =
        |text: &str| text.chars().map(|char| u8::try_from(char).ok()).collect::<Option<_>>();
    let in_utf8 =
        headers.iter().map(|(name, value)| (name.clone(), value.clone().into())).collect();
    let in_latin1 =
        headers.iter().map(|(name, value)| Some((name.clone(), latin1(value)?))).collect();
    [Some(in_utf8), in_latin1].into_iter().flatten()
}

fn target(text: &str) -> Result<String> {
    match Target::parse(text.as_bytes(), 1) {
        Ok(target) if !text.contains('/') => {
            let has_port = split_port(text).1.is_some();
            Ok(if has_port { target.authority() } else { target.host() }.into())
        }
        _ => bad(
            text,
            "is not a target",
            "write a host or host:port, with no scheme or wildcard, and IPv6 in brackets",
        ),
    }
}
