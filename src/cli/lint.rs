//! Warnings about rules and outbounds. Each is certain unless it says "may"; none claims to find every case.

use super::reach;
use crate::config::error::{ConfigError, PathStep};
use crate::model::Config;
use crate::model::outbound::Destination;
use crate::model::pattern::{MatchTemplate, Pattern};
use crate::model::regex::{BUDGET, Budget, FREE_BYTES, MATCH_COST};
use crate::model::rule::{Matcher, Rule};
use crate::model::tags::{TagId, TagSource};

/// `outbounds` has their names in the order of the file.
pub fn warnings(config: &Config, outbounds: &[String]) -> Vec<ConfigError> {
    let (mut warnings, mut regex_work) = (Vec::new(), 0);
    for rule in &config.rules {
        let found = [never_matches, unchecked_address, unselected].map(|lint| lint(config, rule));
        for (problem, hint) in found.into_iter().chain([slow(rule, &mut regex_work)]).flatten() {
            let path = vec![PathStep::Field("rules".into()), PathStep::Index(rule.index)];
            warnings.push(ConfigError { path, problem, hint: hint.into() });
        }
    }
    for outbound in
        config.outbounds.iter().filter(|it| !reach::may_be_admitted(it, &config.targets))
    {
        let index = outbounds.iter().position(|name| *name == outbound.name).map(PathStep::Index);
        warnings.push(ConfigError {
            path: [PathStep::Field("outbounds".into())].into_iter().chain(index).collect(),
            problem: format!(
                "targets.allow admits no address of outbound `{}`, so its requests would get 502",
                outbound.name
            ),
            hint: "add an entry for its host, port and scheme, or correct them".into(),
        });
    }
    warnings
}

type Found = Option<(String, &'static str)>;

fn never_matches(config: &Config, rule: &Rule) -> Found {
    let never =
        |why: &str, hint| Some((format!("rule `{}` can never match: {why}", rule.name), hint));
    let Matcher { path, headers, query, .. } = &rule.matcher;
    let mut earlier = config.rules.iter().take(rule.index);
    if let Some(first) = earlier.find(|first| takes_all_of(&first.matcher, &rule.matcher)) {
        let why = format!("rule `{}` comes first and takes all its requests", first.name);
        return never(&why, "move it up, or narrow the other");
    }
    if matches!(path, Some(Pattern::Regex(regex)) if regex.head.starts_with(|c| c != '/')) {
        return never("its regex must match the whole path", "start the regex with /");
    }
    if contradicts(headers) || contradicts(query) {
        return never(
            "it wants one header or parameter to have two values",
            "use a regex such as a|b",
        );
    }
    None
}

/// The budget never refuses a short request, so only the operator can bound what one costs.
/// `work` adds up over the rules, and the first rule that takes it past the budget is named.
fn slow(rule: &Rule, work: &mut usize) -> Found {
    let Matcher { host, path, headers, query, .. } = &rule.matcher;
    let was_within = *work <= BUDGET;
    for pattern in [host, path].into_iter().chain(headers.iter().chain(query).map(|it| &it.1)) {
        if let Some(Pattern::Regex(whole)) = pattern {
            *work = work.saturating_add(whole.regex.weight * MATCH_COST * FREE_BYTES);
        }
    }
    let problem = format!(
        "the regexes up to rule `{}` are so many or so large that one short request may stall a worker",
        rule.name
    );
    (was_within && *work > BUDGET).then_some((
        problem,
        "use templates for some, or write (?:...) for groups that are no tags",
    ))
}

fn contradicts(matches: &[(String, Option<Pattern>)]) -> bool {
    matches.iter().any(|(name, exact)| {
        let excludes =
            |(other, pattern): &(String, Option<Pattern>)| other == name && !covers(pattern, exact);
        matches!(exact, Some(Pattern::Exact(_))) && matches.iter().any(excludes)
    })
}

fn takes_all_of(wide: &Matcher, narrow: &Matcher) -> bool {
    let named = |wide: &[(String, Option<Pattern>)], narrow: &[(String, Option<Pattern>)]| {
        wide.iter().all(|(name, a)| narrow.iter().any(|(other, b)| name == other && covers(a, b)))
    };
    let methods =
        !narrow.methods.is_empty() && narrow.methods.iter().all(|m| wide.methods.contains(m));
    (wide.methods.is_empty() || methods)
        && covers(&wide.host, &narrow.host)
        && covers(&wide.path, &narrow.path)
        && named(&wide.headers, &narrow.headers)
        && named(&wide.query, &narrow.query)
}

/// Whether `wide` matches all that `narrow` does, tried on values that only a placeholder would take.
pub fn covers(wide: &Option<Pattern>, narrow: &Option<Pattern>) -> bool {
    let (wide, narrow) = match (wide, narrow) {
        (None, _) => return true,
        (Some(Pattern::Segments(root)), _) if root.is_empty() => return true,
        (Some(_), None) => return false,
        (Some(wide), Some(narrow)) => (wide, narrow),
    };
    let takes = |value: &str| {
        wide.matches(value.as_bytes(), &mut Vec::new(), &mut Budget::default()) == Ok(true)
    };
    let and_below = |value: &str| takes(value) && takes(&format!("{value}{}", "/\u{1}".repeat(64)));
    match (wide, narrow) {
        (_, Pattern::Exact(value)) => takes(value),
        (Pattern::Regex(a), Pattern::Regex(b)) => {
            a.regex.compiled.as_str() == b.regex.compiled.as_str()
        }
        (Pattern::Regex(_) | Pattern::Exact(_), _) => false,
        (Pattern::Contains(_), Pattern::Contains(needle)) => {
            takes(&String::from_utf8_lossy(needle.needle()))
        }
        (_, Pattern::Contains(_)) => false,
        (_, Pattern::Segments(prefix)) => and_below(prefix),
        (_, Pattern::Prefix(head)) => and_below(&format!("{head}\u{1}")),
        (_, Pattern::Regex(regex)) => and_below(&format!("{}\u{1}", regex.head)),
        (_, Pattern::Template(template)) => ["0", "1"]
            .map(|digit| sample(template, digit))
            .iter()
            .all(|value| if template.and_below { and_below(value) } else { takes(value) }),
    }
}

fn sample(template: &MatchTemplate, digit: &str) -> String {
    template.placeholders.iter().fold(template.head.clone(), |text, placeholder| {
        text + if placeholder.digits_only { digit } else { "\u{1}" } + &placeholder.text
    })
}

/// A tag that picks the address but that the service is not asked about.
fn unchecked_address(config: &Config, rule: &Rule) -> Found {
    let service = &config.access_control;
    let unsent = |name: &String| {
        !service.request_headers.contains(name) && !service.context_headers.contains(name)
    };
    let mut tags = captured(&rule.matcher.host);
    let headers = rule.matcher.headers.iter().filter(|(name, _)| unsent(name));
    tags.extend(headers.flat_map(|(_, pattern)| captured(pattern)));
    tags.extend(sourced(rule, |source| matches!(source, TagSource::Header(name) if unsent(name))));
    let problem = "which the client chooses outside the path and query that the service reads";
    Some((format!("{}, {problem}", in_an_address(config, rule, &tags)?), "pass it in checkQuery"))
}

fn captured(pattern: &Option<Pattern>) -> Vec<TagId> {
    pattern.iter().flat_map(Pattern::tags).collect()
}

fn sourced(rule: &Rule, wanted: impl Fn(&TagSource) -> bool) -> impl Iterator<Item = TagId> {
    rule.sources.iter().filter(move |(_, source)| wanted(source)).map(|(tag, _)| *tag)
}

/// `checkQuery` puts a tag before the service and into the key, so those tags do not count.
fn in_an_address(config: &Config, rule: &Rule, tags: &[TagId]) -> Option<String> {
    let checked: Vec<_> = rule.check_query.iter().flat_map(|(_, value)| value.tags()).collect();
    config.outbounds.iter().filter(|_| rule.sets_a_target()).find_map(|outbound| {
        let mut used = outbound.selector.iter().map(|(tag, _)| *tag);
        let tag =
            config.tag_names.get(used.find(|tag| tags.contains(tag) && !checked.contains(tag))?);
        Some(format!("outbound `{}` is chosen or built by the tag `{tag}`", outbound.name))
    })
}

fn unselected(config: &Config, rule: &Rule) -> Found {
    let overlays = rule.split.iter().filter_map(|branch| match &branch.destination {
        Destination::Tags(tags) => Some(tags),
        Destination::Recorded | Destination::Route => None,
    });
    let selectors = || config.outbounds.iter().flat_map(|outbound| &outbound.selector);
    let (tag, value) = overlays.flatten().find(|(tag, value)| {
        !selectors()
            .any(|(known, wanted)| known == tag && wanted.as_ref().is_none_or(|w| w == value))
    })?;
    let problem =
        format!("no outbound selects the destination {{{}: {value}}}", config.tag_names.get(*tag));
    Some((problem, "add it to an outbound's selector, or those requests go to a less specific one"))
}
