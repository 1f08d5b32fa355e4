//! Checks `accessControl`.

use super::error::{At, Result, at_most, bad, each};
use super::{names, spec};
use crate::http::headers::same_name;
use crate::model::access_control::AccessControl;

const MAX_NAMES: usize = 64;
const IDENTITY: [&str; 4] =
    ["x-user-computing-unit-access", "x-user-id", "x-user-name", "x-user-email"];
/// How the name of the identity header that names the user ends, the best first.
const USER_ENDINGS: [&str; 7] =
    ["user-id", "userid", "-uid", "user", "subject", "email", "username"];

pub fn compile(spec: &spec::AccessControl) -> Result<AccessControl> {
    let identity_headers =
        list(&spec.identity_headers, &IDENTITY, names::plain_header).at("identityHeaders")?;
    let request_headers = list(&spec.request_headers, &["authorization"], names::plain_header);
    let credential_params = list(&spec.credential_params, &["access-token"], names::line);
    let target_header = names::header(spec.target_header.as_deref().unwrap_or("host"));
    Ok(AccessControl {
        cluster: names::line(&spec.cluster).at("cluster")?,
        path_prefix: prefix(spec.path_prefix.as_deref().unwrap_or("/api/auth")).at("pathPrefix")?,
        authority: spec.authority.as_deref().map(authority).transpose().at("authority")?,
        request_headers: request_headers.at("requestHeaders")?,
        credential_params: credential_params.at("credentialParams")?,
        target_header: target_header.at("targetHeader")?,
        user_header: USER_ENDINGS
            .iter()
            .find_map(|ending| identity_headers.iter().position(|name| name.ends_with(ending))),
        identity_headers,
        tag_headers: Vec::new(),
    })
}

fn list(
    given: &Option<Vec<String>>,
    default: &[&str],
    read: fn(&str) -> Result<String>,
) -> Result<Vec<String>> {
    let Some(given) = given else {
        return Ok(default.iter().map(|name| name.to_string()).collect());
    };
    at_most(given.len(), MAX_NAMES)?;
    let names = each(given, |name| read(name))?;
    for (index, name) in names.iter().enumerate() {
        if names.iter().take(index).any(|other| same_name(name.as_bytes(), other.as_bytes())) {
            return bad(name, "is listed twice", "list it once").at_index(index);
        }
    }
    Ok(names)
}

/// The client's path brings its own slash.
fn prefix(text: &str) -> Result<String> {
    match text.trim_end_matches('/') {
        "" => Ok(String::new()),
        prefix => names::path(prefix),
    }
}

fn authority(text: &str) -> Result<String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte);
    if text.is_empty() || !text.bytes().all(legal) {
        return bad(text, "is not an authority", "write a host or host:port, with no scheme");
    }
    Ok(text.into())
}
