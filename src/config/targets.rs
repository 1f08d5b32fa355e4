//! Checks `targets`.

use std::net::IpAddr;

use ipnet::IpNet;

use super::error::{At, Result, at_most, bad, each, invalid};
use super::{names, spec};
use crate::http::headers::same_name;
use crate::http::target::{Scheme, TargetHost};
use crate::model::allow_list::{AllowEntry, DEFAULT_PORT, HostPattern, Targets};

const MAX_ALLOW: usize = 10_000;

/// Adds the target and scheme headers to `own_headers`.
pub fn compile(spec: &spec::Targets, own_headers: &mut Vec<String>) -> Result<Targets> {
    if spec.allow.is_empty() {
        let hint = "list where units may be, such as {host: \"*.svc.cluster.local\"}";
        return invalid("the list is empty, so no unit could be reached", hint).at("allow");
    }
    at_most(spec.allow.len(), MAX_ALLOW).at("allow")?;
    let mut claim = |name: &str| {
        let name = names::plain_header(name)?;
        if own_headers.iter().any(|own| same_name(own.as_bytes(), name.as_bytes())) {
            return bad(&name, "is already an identity or target header", "name another header");
        }
        own_headers.push(name.clone());
        Ok(name)
    };
    Ok(Targets {
        allow: each(&spec.allow, |entry| allowed(entry, spec.scheme_header.is_some()))
            .at("allow")?,
        default_port: names::port(spec.default_port.unwrap_or(DEFAULT_PORT.into()))
            .at("defaultPort")?,
        header: spec.header.as_deref().map(&mut claim).transpose().at("header")?,
        scheme_header: spec.scheme_header.as_deref().map(claim).transpose().at("schemeHeader")?,
    })
}

fn allowed(spec: &spec::Allow, has_scheme_header: bool) -> Result<AllowEntry> {
    let hosts = match (&spec.host, &spec.cidr) {
        (Some(text), None) => host(text).at("host")?,
        (None, Some(text)) => cidr(text).at("cidr")?,
        _ => return invalid("an entry takes one `host` or one `cidr`", "write an entry for each"),
    };
    let ports = match spec.ports.as_deref() {
        None => Ok(Vec::new()),
        Some([]) => invalid("the list is empty", "list the ports, or leave `ports` out for any"),
        Some(ports) => each(ports, |port| names::port(*port)),
    };
    let tls_only = match scheme(spec.scheme.as_deref(), has_scheme_header) {
        Ok(Scheme::Http) => bad("http", "adds nothing to an entry", "leave `scheme` out"),
        scheme => scheme.map(|scheme| scheme == Scheme::Https),
    };
    Ok(AllowEntry { hosts, ports: ports.at("ports")?, tls_only: tls_only.at("scheme")? })
}

pub fn scheme(text: Option<&str>, has_scheme_header: bool) -> Result<Scheme> {
    match text {
        None => Ok(Scheme::Unstated),
        Some("http") => Ok(Scheme::Http),
        Some("https") if has_scheme_header => Ok(Scheme::Https),
        Some("https") => {
            bad("https", "needs a route that can choose TLS", "set targets.schemeHeader")
        }
        Some(other) => bad(other, "is not a scheme", "write https, or leave `scheme` out"),
    }
}

fn host(text: &str) -> Result<HostPattern> {
    let suffix = text.strip_prefix("*.");
    match (TargetHost::parse(suffix.unwrap_or(text)), suffix) {
        _ if text == "*" => Ok(HostPattern::Any),
        (Some(TargetHost::Name(name)), Some(_)) => Ok(HostPattern::Suffix(format!(".{name}"))),
        (Some(TargetHost::Name(name)), None) => Ok(HostPattern::Name(name)),
        (Some(TargetHost::Ip(ip)), None) => Ok(HostPattern::Net(ip.into())),
        _ => match text.parse::<IpAddr>() {
            Ok(bare_ipv6) => Ok(HostPattern::Net(bare_ipv6.to_canonical().into())),
            Err(_) => bad(
                text,
                "is not a host",
                "write an ASCII name, an address, *.suffix or *; ports go in `ports`, ranges in `cidr`",
            ),
        },
    }
}

fn cidr(text: &str) -> Result<HostPattern> {
    match text.parse::<IpNet>() {
        Err(_) => bad(text, "is not a CIDR range", "write one such as 10.20.0.0/16 or fd00::/8"),
        Ok(net) if net.addr() != net.addr().to_canonical() => {
            bad(text, "is IPv4 written as IPv6, which no target is", "write it as an IPv4 range")
        }
        // 10.20.0.5/16 could mean one host as well as 65,536.
        Ok(net) if net != net.trunc() => {
            let hint = format!("write {}, or `host` for one address", net.trunc());
            bad(text, "has bits set past its prefix", &hint)
        }
        Ok(net) => Ok(HostPattern::Net(net)),
    }
}
