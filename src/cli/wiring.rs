//! What a configuration needs from the Envoy around it.

use super::lint::covers;
use crate::model::outbound::Destination;
use crate::model::pattern::Pattern;
use crate::model::rule::{Matcher, Rule};
use crate::model::{Config, Mode};

pub struct Wiring<'a> {
    pub is_shadow: bool,
    pub cluster: &'a str,
    pub target_header: Option<&'a str>,
    pub scheme_header: Option<&'a str>,
    pub sets_a_target: bool,
    /// Whether a rule has `destination: route`.
    pub has_routed_rule: bool,
    /// The places of the rules with `forwardBody`.
    pub body_rules: Vec<usize>,
}

/// The paths that one of Envoy's routes takes, or more.
pub enum PathMatch {
    Exact(String),
    /// This path, which ends in no slash, and all below it.
    Segments(String),
    Prefix(String),
}

/// A rule with `destination: route`.
pub struct RoutedRule<'a> {
    pub index: usize,
    /// What all its paths start with when Envoy routes them.
    pub path_head: &'a str,
    pub matches_host: bool,
}

impl<'a> Wiring<'a> {
    pub(super) fn of(config: &'a Config) -> Self {
        let rules = || config.rules.iter();
        Self {
            is_shadow: config.mode == Mode::Shadow,
            cluster: &config.access_control.cluster,
            target_header: config.targets.header.as_deref(),
            scheme_header: config.targets.scheme_header.as_deref(),
            sets_a_target: rules().any(|rule| rule.sets_a_target()),
            has_routed_rule: rules().any(|rule| is_routed(rule)),
            body_rules: rules().filter_map(|it| it.forward_body.map(|_| it.index)).collect(),
        }
    }
}

impl PathMatch {
    pub const ANY: Self = Self::Segments(String::new());

    /// By the literal text that the expression starts with.
    pub fn from_regex(regex: &str) -> Self {
        let regex = regex.trim_start_matches('^').trim_end_matches('$');
        let is_literal = |it: char| it.is_ascii_alphanumeric() || "/-_".contains(it);
        let rest = regex.trim_start_matches(is_literal);
        let mut head = regex.strip_suffix(rest).unwrap_or_default().to_owned();
        match rest {
            "" => Self::Exact(head),
            "(/.*)?" if !head.ends_with('/') => Self::Segments(head),
            _ if rest.contains('|') => Self::ANY,
            _ => {
                if rest.starts_with(['?', '*', '{']) {
                    head.pop();
                }
                Self::Prefix(head)
            }
        }
    }

    /// What all its paths start with.
    pub fn head(&self) -> &str {
        let (Self::Exact(head) | Self::Segments(head) | Self::Prefix(head)) = self;
        head
    }
}

/// The rules with `destination: route` that may take a request on these paths.
pub fn routed_rules<'a>(config: &'a Config, paths: &PathMatch) -> Vec<RoutedRule<'a>> {
    let pattern = Some(match paths {
        PathMatch::Exact(path) => Pattern::Exact(path.clone()),
        PathMatch::Segments(path) => Pattern::Segments(path.clone()),
        PathMatch::Prefix(head) => Pattern::Prefix(head.clone()),
    });
    let (mut found, mut all_taken) = (Vec::new(), false);
    for rule in &config.rules {
        let Matcher { methods, host, path, headers, query } = &rule.matcher;
        // A rewritten path is routed again, and may end anywhere.
        let is_rewritten = rule.modify.path.is_some();
        let path_head = if is_rewritten { "" } else { head(path) };
        let overlaps = path_head.starts_with(paths.head()) || paths.head().starts_with(path_head);
        if is_routed(rule) && (is_rewritten || overlaps && !all_taken) {
            found.push(RoutedRule { index: rule.index, path_head, matches_host: host.is_some() });
        }
        let by_path =
            methods.is_empty() && host.is_none() && headers.is_empty() && query.is_empty();
        all_taken |= by_path && covers(path, &pattern);
    }
    found
}

fn is_routed(rule: &Rule) -> bool {
    rule.split.iter().any(|it| it.weight > 0 && matches!(it.destination, Destination::Route))
}

fn head(path: &Option<Pattern>) -> &str {
    match path {
        None | Some(Pattern::Contains(_)) => "",
        Some(Pattern::Exact(head) | Pattern::Segments(head) | Pattern::Prefix(head)) => head,
        Some(Pattern::Regex(regex)) => &regex.head,
        Some(Pattern::Template(template)) => &template.head,
    }
}
