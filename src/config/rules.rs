//! Checks `rules`.

use std::rc::Rc;

use super::error::{At, Result, at_most, bad, each, in_range, invalid};
use super::scope::{Scope, Shared, When, intern};
use super::shapes::AnyValue;
use super::{modify, names, patterns, spec};
use crate::model::access_control::AccessControl;
use crate::model::outbound::{Branch, Destination, Outbound};
use crate::model::pattern::Pattern;
use crate::model::policy::{Policies, PolicyLayer};
use crate::model::rule::Rule;
use crate::model::tags::{TagId, TagSource};

const MAX_RULES: usize = 1000;
const MAX_BODY: u64 = 1 << 20;
/// What a rule's tags and templates may add up to, for one request.
const MAX_COPIED: usize = 16 << 20;
const MAX_BRANCHES: usize = 100;
const MAX_WEIGHT: u64 = 1_000_000;
/// A tag, header or parameter with one of these in its name may be someone else's credential.
const SECRET_WORDS: [&str; 7] = ["auth", "cookie", "key", "password", "secret", "session", "token"];

pub fn compile(spec: &spec::Config, policies: &Policies, shared: &mut Shared) -> Result<Vec<Rule>> {
    let catch_all = [spec::Rule { name: "default".into(), ..Default::default() }];
    let rules = spec.rules.as_deref().unwrap_or(&catch_all);
    if rules.is_empty() {
        let hint = "add a rule, or leave `rules` out for one catch-all";
        return invalid("the list is empty, so every request would get 404", hint);
    }
    at_most(rules.len(), MAX_RULES)?;
    let mut taken = Vec::new();
    each(rules, |written| {
        let (index, name) = (taken.len(), names::unique(&written.name, &mut taken).at("name")?);
        let rule = rule(written, policies, !spec.outbounds.is_empty(), &mut Scope::new(shared))?;
        Ok(Rule { index, name, ..rule })
    })
}

fn rule(
    spec: &spec::Rule,
    policies: &Policies,
    outbounds: bool,
    scope: &mut Scope,
) -> Result<Rule> {
    let mut rule = Rule { allow_anonymous: spec.allow_anonymous, ..Rule::default() };
    if let Some(spec) = &spec.r#match {
        rule.matcher = patterns::matcher(spec, scope).at("match")?;
    }
    rule.sources = spec.tags.each(|name, spec| source(name, spec, scope)).at("tags")?;

    let check_query = spec.check_query.each(|name, value| {
        if scope.shared.credential_params.iter().any(|param| param == name) {
            let hint = "set another parameter, or take this one out of credentialParams";
            return bad(name, "would replace the caller's credential", hint);
        }
        Ok((names::line(name)?, scope.template(value, When::BeforeCheck)?))
    });
    rule.check_query = check_query.at("checkQuery")?;
    if let Some(tags) = &spec.cache_by {
        if tags.is_empty() {
            let hint = "list the tags that tell units apart, or leave `cacheBy` out";
            return invalid("the list is empty, so one verdict would serve every path", hint)
                .at("cacheBy");
        }
        let mut tags = each(tags, |tag| scope.find(tag, When::BeforeCheck)).at("cacheBy")?;
        tags.sort_unstable();
        rule.cache_by = Some(tags);
    }
    rule.cache_as = spec.cache_as.as_deref().map(names::name).transpose().at("cacheAs")?;
    if rule.cache_as.is_some() && rule.cache_by.is_none() {
        let hint = "add `cacheBy`, or remove this";
        return invalid("only rules with `cacheBy` can share verdicts", hint).at("cacheAs");
    }
    if let Some(body) = &spec.forward_body {
        let bytes = in_range(body.max_bytes.unwrap_or(32768), 1, MAX_BODY);
        rule.forward_body = Some(bytes.at("maxBytes").at("forwardBody")? as usize);
    }
    rule.policy =
        spec.policy.as_ref().map(|name| policy(name, policies)).transpose().at("policy")?;

    if let Some(spec) = &spec.modify {
        rule.modify = modify::compile(spec, &rule.matcher, scope).at("modify")?;
    }
    rule.split = split(spec, outbounds, scope.shared)?;
    if spec.split.is_none() && !spec.sticky_by.is_empty() {
        return invalid("there is no split to stick to", "add `split`, or remove this")
            .at("stickyBy");
    }
    rule.sticky_by =
        each(&spec.sticky_by, |tag| scope.find(tag, When::AfterCheck)).at("stickyBy")?;
    rule.max_value = MAX_COPIED / scope.copies;
    rule.logged_tags = std::mem::take(&mut scope.from_request);
    Ok(rule)
}

/// Sorts the request's tags by their use, which depends on the rest of the configuration.
pub fn finish(
    mut rule: Rule,
    outbounds: &[Outbound],
    service: &AccessControl,
    tag_names: &[String],
) -> Rc<Rule> {
    let mut tags = std::mem::take(&mut rule.logged_tags);
    tags.sort_unstable();
    tags.dedup();
    let outbounds = if rule.sets_a_target() { outbounds } else { &[] };
    let selected = || outbounds.iter().flat_map(|outbound| &outbound.selector).map(|(tag, _)| tag);
    let has_a_say = |tag: &&TagId| selected().chain(&rule.sticky_by).any(|other| other == *tag);
    rule.destination_tags = tags.iter().filter(has_a_say).copied().collect();

    let is_secret = |name: &String| {
        let mut credentials = service.request_headers.iter().chain(&service.credential_params);
        credentials.any(|known| known == name)
            || SECRET_WORDS.iter().any(|word| name.to_ascii_lowercase().contains(word))
    };
    let matched = rule.matcher.headers.iter().chain(&rule.matcher.query);
    let mut secret: Vec<_> = matched
        .filter(|(name, _)| is_secret(name))
        .flat_map(|(_, it)| it)
        .flat_map(Pattern::tags)
        .collect();
    secret.extend(rule.sources.iter().filter_map(|(tag, source)| match source {
        TagSource::Query(name) | TagSource::Header(name) if is_secret(name) => Some(*tag),
        _ => None,
    }));
    tags.retain(|tag| !secret.contains(tag) && !tag_names.get(tag.0).is_some_and(is_secret));
    Rc::new(Rule { logged_tags: tags, ..rule })
}

fn source(name: &str, spec: &spec::TagSource, scope: &mut Scope) -> Result<(TagId, TagSource)> {
    let (source, known) = match (&spec.query, &spec.header, &spec.answer) {
        (Some(param), None, None) => {
            (TagSource::Query(scope.shared.query_param(param).at("query")?), When::BeforeCheck)
        }
        (None, Some(header), None) => {
            (TagSource::Header(scope.shared.client_header(header).at("header")?), When::BeforeCheck)
        }
        (None, None, Some(header)) => {
            let header = names::header(header).at("answer")?;
            (TagSource::Answer(intern(&mut scope.shared.tag_headers, header)), When::AfterCheck)
        }
        _ => return invalid("a tag takes one source", "set one of query, header and answer"),
    };
    Ok((scope.define(name, known)?, source))
}

fn policy(name: &str, policies: &Policies) -> Result<PolicyLayer> {
    match policies.named(name.as_bytes()) {
        Some(layer) => Ok(layer.clone()),
        None => bad(name, "is a policy that does not exist", "define it under `policies`"),
    }
}

fn split(spec: &spec::Rule, outbounds: bool, shared: &mut Shared) -> Result<Vec<Branch>> {
    let mut read = |spec: &AnyValue| destination(spec, outbounds, shared).at("destination");
    let branches = match (&spec.destination, &spec.split) {
        (None, None) => return Ok(vec![Branch { weight: 1, destination: Destination::Recorded }]),
        (Some(one), None) => return Ok(vec![Branch { weight: 1, destination: read(one)? }]),
        (None, Some(branches)) => branches,
        (Some(_), Some(_)) => {
            let hint = "keep one, or make the destination a branch of the split";
            return invalid("the rule has both `destination` and `split`", hint).at("split");
        }
    };
    at_most(branches.len(), MAX_BRANCHES).at("split")?;
    if branches.iter().all(|branch| branch.weight == 0) {
        return invalid("the weights sum to zero", "give a branch a weight above 0").at("split");
    }
    let branch = |spec: &spec::Branch| {
        let weight = in_range(spec.weight, 0, MAX_WEIGHT).at("weight")? as u32;
        Ok(Branch { weight, destination: read(&spec.destination)? })
    };
    each(branches, branch).at("split")
}

fn destination(spec: &AnyValue, outbounds: bool, shared: &mut Shared) -> Result<Destination> {
    let hint = "write `recorded`, `route`, or tags such as {version: canary}";
    match spec {
        AnyValue::Text(word) if word == "recorded" => Ok(Destination::Recorded),
        AnyValue::Text(word) if word == "route" => Ok(Destination::Route),
        AnyValue::Text(word) => bad(word, "is not a destination", hint),
        AnyValue::Number(_) | AnyValue::List(_) => invalid("this is not a destination", hint),
        AnyValue::Map(_) if !outbounds => {
            invalid("tags go through the outbounds, and there are none", "add one to `outbounds`")
        }
        AnyValue::Map(tags) => Ok(Destination::Tags(tags.each(|name, value| {
            if value.contains(['{', '*']) {
                return bad(value, "is not a plain value", "write the value itself");
            }
            Ok((shared.tag(name)?, names::line(value)?))
        })?)),
    }
}
