//! Whether `targets.allow` admits any of the addresses that an outbound can build.

use std::borrow::Cow;
use std::collections::BTreeSet;

use ipnet::IpNet;
use regex_lite::Regex;

use crate::http::target::{Scheme, Target, TargetHost};
use crate::model::allow_list::{AllowEntry, HostPattern, Targets};
use crate::model::outbound::Outbound;
use crate::model::template::Template;

/// A label of a host, or a port.
enum Label {
    Fixed(String),
    /// It has a tag that may take any value.
    Open(Regex),
}

/// False only if it is certain.
pub fn may_be_admitted(outbound: &Outbound, targets: &Targets) -> bool {
    let host = with_stars(&outbound.host, outbound);
    let port_text = with_stars(&outbound.port, outbound);
    let port = Label::new(port_text.trim_start_matches('0'));
    let ports_of = |entry: &AllowEntry| match entry.ports.as_slice() {
        [] => port_text.replace('*', "1").parse::<u16>().ok().into_iter().collect::<Vec<_>>(),
        listed => listed.iter().copied().filter(|it| port.takes(&it.to_string())).collect(),
    };
    if let Some(fixed) = TargetHost::parse(&host) {
        let ports: BTreeSet<u16> = targets.allow.iter().flat_map(ports_of).collect();
        return ports.into_iter().any(|port| {
            let target = targets.settle_scheme(Target::new(fixed.clone(), port, outbound.scheme));
            targets.entry_for(&target).is_some()
        });
    }
    let labels: Vec<_> = host.trim_end_matches('.').split('.').map(Label::new).collect();
    let ends_with = |name: &str| {
        labels.iter().rev().zip(name.rsplit('.')).all(|(label, text)| label.takes(text))
    };
    let has_host = |entry: &AllowEntry| match &entry.hosts {
        HostPattern::Any => true,
        HostPattern::Name(name) => labels.len() == name.split('.').count() && ends_with(name),
        HostPattern::Suffix(suffix) => {
            labels.len() >= suffix.split('.').count() && ends_with(suffix.trim_start_matches('.'))
        }
        HostPattern::Net(IpNet::V4(net)) if !host.starts_with('[') => {
            let ranges = net.network().octets().into_iter().zip(net.broadcast().octets());
            let fits = |(label, (low, high)): (&Label, (u8, u8))| {
                (low..=high).any(|octet| label.takes(&octet.to_string()))
            };
            labels.len() == 4 && labels.iter().zip(ranges).all(fits)
        }
        HostPattern::Net(_) => host.starts_with('['),
    };
    targets.allow.iter().any(|entry| {
        !(entry.tls_only && outbound.scheme == Scheme::Http)
            && has_host(entry)
            && !ports_of(entry).is_empty()
    })
}

/// With the selector's value for each tag, or `*` where it takes any.
fn with_stars(template: &Template, outbound: &Outbound) -> String {
    let text = template.render(|tag| {
        let (_, value) = outbound.selector.iter().find(|(known, _)| *known == tag)?;
        Some(Cow::Borrowed(value.as_deref().unwrap_or("*").as_bytes()))
    });
    String::from_utf8_lossy(&text.unwrap_or_default()).to_ascii_lowercase()
}

impl Label {
    fn new(text: &str) -> Self {
        let pieces: Vec<_> = text.split('*').map(regex_lite::escape).collect();
        let open = text.contains('*').then(|| Regex::new(&format!("^{}$", pieces.join(".+"))));
        open.and_then(Result::ok).map_or_else(|| Self::Fixed(text.into()), Self::Open)
    }

    fn takes(&self, text: &str) -> bool {
        match self {
            Self::Fixed(own) => own == text,
            Self::Open(regex) => regex.is_match(text),
        }
    }
}
