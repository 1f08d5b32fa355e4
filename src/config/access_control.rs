//! Checks `accessControl`.

use super::error::{At, Result, at_most, bad, each, in_range, invalid};
use super::{names, spec};
use crate::http::headers::same_name;
use crate::http::is_token;
use crate::model::access_control::{AccessControl, CheckStyle, FORWARDED_HEADERS};

const MAX_NAMES: usize = 64;
const IDENTITY: [&str; 4] =
    ["x-user-computing-unit-access", "x-user-id", "x-user-name", "x-user-email"];
/// How the name of the identity header that names the user ends, the best first.
const USER_ENDINGS: [&str; 7] =
    ["user-id", "userid", "-uid", "user", "subject", "email", "username"];

pub fn compile(spec: &spec::AccessControl) -> Result<AccessControl> {
    let headers = |given, default: &[&str]| list(given, default, names::plain_header);
    let style = style(spec)?;
    let identity_headers = headers(&spec.identity_headers, &IDENTITY).at("identityHeaders")?;
    let names_user = |ending| identity_headers.iter().position(|name| name.ends_with(ending));

    let cookies = cookies(&spec.cookies).at("cookies")?;
    let mut request_headers =
        headers(&spec.request_headers, &["authorization"]).at("requestHeaders")?;
    each(&request_headers, |name| not_made_by_filter(name, &style)).at("requestHeaders")?;
    if !cookies.is_empty() && !request_headers.iter().any(|name| name == "cookie") {
        request_headers.push("cookie".into());
    }
    let context_headers = headers(&spec.context_headers, &[]).at("contextHeaders")?;
    let is_no_credential = |name: &String| {
        if request_headers.contains(name) || ["authorization", "cookie"].contains(&&**name) {
            return bad(name, "is a credential", "list it in requestHeaders alone");
        }
        not_made_by_filter(name, &style)
    };
    each(&context_headers, is_no_credential).at("contextHeaders")?;

    let credential_params = list(&spec.credential_params, &["access-token"], names::line);
    let target_header = names::header(spec.target_header.as_deref().unwrap_or("host"));
    Ok(AccessControl {
        cluster: names::line(&spec.cluster).at("cluster")?,
        style,
        authority: spec.authority.as_deref().map(authority).transpose().at("authority")?,
        request_headers,
        cookies,
        context_headers,
        credential_params: credential_params.at("credentialParams")?,
        allow_statuses: statuses(spec.allow_statuses.as_deref().unwrap_or(&[200]))
            .at("allowStatuses")?,
        ignore_cache_control: spec.ignore_cache_control,
        target_header: target_header.at("targetHeader")?,
        user_header: USER_ENDINGS.into_iter().find_map(names_user),
        identity_headers,
        client_headers: headers(&spec.client_headers, &[]).at("clientHeaders")?,
        tag_headers: Vec::new(),
    })
}

fn style(spec: &spec::AccessControl) -> Result<CheckStyle> {
    match (&spec.path, spec.path_prefix.as_deref()) {
        (None, given) => {
            prefix(given.unwrap_or("/api/auth")).map(CheckStyle::Prefix).at("pathPrefix")
        }
        // It may have a query, as oauth2-proxy's `allowed_groups` is.
        (Some(text), None) => {
            let (path, query) = text.split_once('?').unwrap_or((text, ""));
            names::path(path).and(names::path_text(query)).at("path")?;
            Ok(CheckStyle::ForwardAuth(text.clone()))
        }
        (Some(_), Some(_)) => invalid("there is a `pathPrefix` too", "keep one of them").at("path"),
    }
}

fn not_made_by_filter(name: &str, style: &CheckStyle) -> Result<()> {
    let is_it = |made: &&str| same_name(made.as_bytes(), name.as_bytes());
    if matches!(style, CheckStyle::ForwardAuth(_)) && FORWARDED_HEADERS.iter().any(is_it) {
        return bad(name, "is made by the filter when there is a `path`", "leave it out");
    }
    Ok(())
}

fn cookies(given: &Option<Vec<String>>) -> Result<Vec<String>> {
    let given = given.as_deref().unwrap_or_default();
    at_most(given.len(), MAX_NAMES)?;
    each(given, |text| match text.strip_suffix('*').unwrap_or(text) {
        name if text == "*" || (is_token(name) && !name.contains('*')) => Ok(text.clone()),
        _ => bad(text, "is not a cookie's name", "write a name, or a prefix followed by *"),
    })
}

fn statuses(given: &[u64]) -> Result<Vec<u16>> {
    if given.is_empty() {
        return invalid(
            "the list is empty, so nothing could be allowed",
            "list 200, or leave it out",
        );
    }
    at_most(given.len(), MAX_NAMES)?;
    each(given, |status| Ok(in_range(*status, 200, 299)? as u16))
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
