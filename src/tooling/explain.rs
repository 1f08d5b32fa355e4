//! Walks a request through the module's own steps, and writes down what each gives.

use std::time::Duration;

use super::mask::{MASK, Mask};
use super::report::{CheckSent, Named, Report, Response, Route, Setting};
use crate::check::{Covered, Question};
use crate::config::Config;
use crate::destination::{self, Destination};
use crate::guard::guard;
use crate::headers::{Edit, Headers};
use crate::policy::{FIELDS, Layers};
use crate::refusal::{Reason, Refusal};
use crate::request::Request;
use crate::tags::{TagId, Tags};
use crate::verdict::{Allow, Answer, Verdict};
use crate::{forward, rule};

pub struct Query {
    /// With `:method`, `:authority` and `:path`.
    pub request: Vec<(String, String)>,
    pub route_policy: Option<String>,
    /// With `:status`. `None` stands for an allow that names no URI.
    pub answer: Option<Vec<(String, String)>>,
}

pub fn explain(config: &Config, query: &Query) -> Report {
    let mut report = Report::default();
    if let Err(refusal) = walk(config, query, &mut report) {
        report.response = Some(response(refusal));
    }
    report
}

fn walk(config: &Config, query: &Query, report: &mut Report) -> Result<(), Refusal> {
    let headers: Headers = query.request.iter().cloned().collect();
    let request = &Request::read(&headers)?;
    let mask = &Mask::new(config, request);

    let (rule, captures) = rule::find(&config.rules, request)?;
    report.rule = Some(rule.name.clone());
    let mut tags = Tags::read(config, rule, request, captures)?;
    report.tags = list_tags(config, &tags, mask);
    let route_policy = || query.route_policy.clone().map(String::into_bytes);
    report.policy = settings(&config.policies.layers(rule.policy.as_ref(), route_policy)?);
    let question = Question { config, rule, request, tags: &tags };
    report.cache_key = key_parts(&question, mask)?;
    report.check = Some(check(&question, mask));

    let judged = answer(config, query).judge(config);
    let allow = match judged.as_ref().map(|judged| judged.packed.unpack()) {
        Ok(Some(Verdict::Allow(allow))) => allow,
        Ok(Some(Verdict::Deny(deny))) => {
            let message = "The client gets the service's own answer.".into();
            report.verdict = Some("deny".into());
            report.response = Some(Response { status: deny.status, reason: "denied", message });
            return Ok(());
        }
        Ok(None) | Err(_) => {
            report.verdict = Some("failure".into());
            let sentence = "Such an answer is no verdict. Only a stale allow could still serve.";
            return Err(Reason::AccessControlUnavailable.because(sentence));
        }
    };
    let verdict = match query.answer {
        None => "allow with no recorded URI (assumed; give --answer for another)",
        Some(_) if allow.is_blank() => "none: a 200 with neither a target nor an identity",
        Some(_) => "allow",
    };
    report.verdict = Some(verdict.into());
    tags.add_answer(config, rule, &allow)?;
    report.tags = list_tags(config, &tags, mask);
    report.destinations = routes(&Question { config, rule, request, tags: &tags }, &allow, mask);
    Ok(())
}

fn answer(config: &Config, query: &Query) -> Answer {
    let identity = config.access_control.identity_headers.iter().map(|name| (name.as_str(), "..."));
    let headers = match &query.answer {
        Some(headers) => headers.iter().cloned().collect(),
        None => identity.chain([(":status", "200")]).collect(),
    };
    Answer { headers, body: Vec::new() }
}

fn list_tags(config: &Config, tags: &Tags, mask: &Mask) -> Vec<Named> {
    let named = |(index, name): (usize, &String)| {
        Some(Named { name: name.clone(), value: mask.text(tags.get(TagId(index))?) })
    };
    config.tag_names.iter().enumerate().filter_map(named).collect()
}

fn settings(layers: &Layers) -> Vec<Setting> {
    let roles = ["", " (the rule's)", " (the route's)", ""];
    let setting = |(field, (name, built_in))| {
        let set = layers.0.iter().zip(roles).find_map(|(layer, role)| {
            let value: Option<_> = *layer.as_ref()?.values.get(field)?;
            Some((value?, format!("{}{role}", layer.as_ref()?.origin)))
        });
        let (millis, from) = set.unwrap_or((built_in, "built in".into()));
        let value = humantime::format_duration(Duration::from_millis(millis)).to_string();
        Setting { name, value: value.replace(' ', ""), from }
    };
    FIELDS.into_iter().enumerate().map(setting).collect()
}

fn key_parts(question: &Question, mask: &Mask) -> Result<Vec<String>, Refusal> {
    let mut parts = Vec::new();
    question.cover(|part, name, value| {
        parts.push(match part {
            Covered::Method => format!("method {}", mask.text(value)),
            Covered::Authority => format!("authority {}", mask.text(value)),
            Covered::Header => format!("header {name}"),
            Covered::PathAndQuery => format!("path and query {}", mask.path(value)),
            Covered::Rule => format!("rule {name}"),
            Covered::Tag => format!("tag {name}={}", mask.text(value)),
            Covered::Credential => format!("credential {name}"),
            Covered::CheckQuery => format!("checkQuery {name}={}", mask.text(value)),
        });
    })?;
    parts.extend(question.rule.forward_body.map(|_| "body".into()));
    Ok(parts)
}

fn check(question: &Question, mask: &Mask) -> CheckSent {
    let check = question.check(&[]);
    let secret =
        |name: &str| question.config.access_control.request_headers.iter().any(|n| n == name);
    let header = |(name, value): &(&str, &str)| Named {
        name: name.to_string(),
        value: if secret(name) { MASK.into() } else { mask.text(value.as_bytes()) },
    };
    CheckSent {
        cluster: question.config.access_control.cluster.clone(),
        method: check.method.into(),
        authority: check.authority.into(),
        path: mask.path(check.path.as_bytes()),
        headers: check.headers.iter().map(header).collect(),
        max_body_bytes: question.rule.forward_body,
    }
}

fn routes(question: &Question, allow: &Allow, mask: &Mask) -> Vec<Route> {
    let Question { rule, tags, .. } = question;
    let total: u32 = rule.split.iter().map(|branch| branch.weight).sum();
    let shares = match destination::sticky_roll(rule, tags) {
        Some(roll) => vec![(destination::branch(rule, tags, roll), total)],
        None => rule.split.iter().map(|branch| (&branch.destination, branch.weight)).collect(),
    };
    let describe = |(destination, weight): (&Destination, u32)| {
        let share = 100.0 * f64::from(weight) / f64::from(total);
        let mut route = Route { share, ..Route::default() };
        route.response = follow(question, allow, destination, mask, &mut route).err().map(response);
        route
    };
    shares.into_iter().filter(|(_, weight)| *weight > 0).map(describe).collect()
}

fn follow(
    question: &Question,
    allow: &Allow,
    destination: &Destination,
    mask: &Mask,
    route: &mut Route,
) -> Result<(), Refusal> {
    let Question { config, rule, request, tags } = question;
    route.destination = match destination {
        Destination::Recorded => "recorded".into(),
        Destination::Tags(tags) => {
            let pair =
                |(tag, value): &(TagId, String)| format!("{}: {value}", config.tag_name(*tag));
            format!("{{{}}}", tags.iter().map(pair).collect::<Vec<_>>().join(", "))
        }
    };
    let (target, outbound) = destination::resolve(&config.outbounds, destination, tags, allow)?;
    let target = config.targets.settle_scheme(target);
    route.outbound = outbound.map(|outbound| outbound.name.clone());
    route.target =
        Some(mask.text(format!("{}://{}", target.scheme(), target.authority()).as_bytes()));
    route.guard = Some(match config.targets.entry_for(&target) {
        Some(entry) => format!("allowed by targets.allow[{entry}]"),
        None => "refused: no entry of targets.allow covers it".into(),
    });
    let guarded = guard(&config.targets, target)?;

    let describe = |edit: &Edit| match edit {
        Edit::Set(":path", value) => format!("set :path: {}", mask.path(value)),
        Edit::Set(name, value) => format!("set {name}: {}", mask.text(value)),
        Edit::Add(name, value) => format!("add {name}: {}", mask.text(value)),
        Edit::Remove(name) => format!("remove {}", mask.text(name)),
    };
    route.request_changes = forward::edits(config, rule, request.headers, tags, allow, &guarded)?
        .iter()
        .map(describe)
        .collect();
    let mut edits = Vec::new();
    rule.modify.response_headers.append_to(&mut edits, tags);
    route.response_changes = edits.iter().map(describe).collect();
    Ok(())
}

fn response(Refusal { reason, sentence, .. }: Refusal) -> Response {
    Response { status: reason.status(), reason: reason.code(), message: sentence.into_owned() }
}
