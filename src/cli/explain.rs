//! Runs a request through the filter's own pipeline, and writes down what each step gives.

use std::borrow::Cow;
use std::time::Duration;

use super::mask::{self, Mask};
use super::report::{CheckSent, Named, Report, Response, Route, Setting};
use crate::http::headers::{Edit, Edits};
use crate::http::refusal::{Reason, Refusal, Result};
use crate::http::request::Request;
use crate::model::outbound::Destination;
use crate::model::policy::{FIELDS, Layers};
use crate::model::tags::{TagId, Tags};
use crate::model::{Config, Mode};
use crate::pipeline::answer::Answer;
use crate::pipeline::key::{KeyHasher, KeyPart};
use crate::pipeline::verdict::Verdict;
use crate::pipeline::{self, Plan, Trace, destination};

pub struct Query {
    /// With `:method`, `:authority` and `:path`.
    pub request: Vec<(String, String)>,
    pub route_policy: Option<String>,
    /// An allow, unless it has a `:status`. `None` stands for an allow that names no URI.
    pub answer: Option<Vec<(String, String)>>,
}

pub fn explain(config: &Config, query: &Query) -> Report {
    let mut report = Report::default();
    report.response = run(config, query, &mut report).unwrap_or_else(|no| Some(response(no)));
    if config.mode == Mode::Shadow {
        report.mode = Some("shadow");
        report.shadow_outcome = report.response.as_ref().map(|response| response.reason);
    }
    report
}

fn run(config: &Config, query: &Query, report: &mut Report) -> Result<Option<Response>> {
    let request = &Request::read(query.request.iter().cloned().collect())?;
    let answer = &answer(config, query);
    let mask = &Mask::new(config, request, &answer.headers);
    let route_policy = || query.route_policy.clone().map(String::into_bytes);
    let trace = |step: Trace| describe(step, config, mask, report, &mut Route::default());
    let plan =
        &pipeline::plan(config, &KeyHasher::new(&[0; 16], b""), request, route_policy, trace)?;
    report.cache_key.extend(plan.rule.forward_body.map(|_| "body".into()));
    report.check = Some(check(config, request, plan, mask));

    let verdict = pipeline::verdict(config, &plan.rule, answer);
    let passes_cookies = config.access_control.client_headers.iter().any(|it| it == "set-cookie");
    let cookies = verdict.iter().flat_map(|it| &it.cookies).filter(|_| passes_cookies);
    let cookies: Vec<_> =
        cookies.map(|it| format!("add set-cookie: {}", mask::cookie(it))).collect();
    let allow = match verdict.as_ref().map(|verdict| verdict.encoded.decode()) {
        Ok(Some(Verdict::Allow(allow))) => allow,
        Ok(Some(Verdict::Deny(deny))) => {
            let message = "The client gets the service's own answer.".into();
            report.verdict = Some("deny".into());
            return Ok(Some(Response { status: deny.status, reason: "denied", message }));
        }
        Ok(None) | Err(_) => {
            report.verdict = Some("failure".into());
            let message = "Such an answer is no verdict. Only a stale allow could still serve.";
            return Err(Reason::AccessControlUnavailable.because(message));
        }
    };
    let verdict = match query.answer {
        None => "allow with no recorded URI (assumed; give --answer for another)",
        Some(_) if allow.is_blank() && !plan.rule.allow_anonymous => {
            "none: a 200 with neither a target nor an identity"
        }
        Some(_) => "allow",
    };
    report.verdict = Some(verdict.into());
    for (roll, share) in destination::branches(&plan.rule) {
        let mut route = Route { share, ..Route::default() };
        let trace = |step: Trace| describe(step, config, mask, report, &mut route);
        let outcome = match pipeline::forward(config, request, plan, &allow, roll, trace) {
            Ok(forward) => {
                route.request_changes = changes(&forward.request_edits, mask);
                route.response_changes = changes(&forward.response_edits, mask);
                route.response_changes.extend(cookies.clone());
                let going_to = destination::current_target(&config.targets, request);
                let agrees = destination::agrees(forward.target.as_ref(), going_to.as_ref());
                if agrees { "agrees" } else { "other-target" }
            }
            Err(refusal) if route.destination.is_empty() => return Err(refusal),
            Err(refusal) => route.response.insert(response(refusal)).reason,
        };
        route.shadow_outcome = (config.mode == Mode::Shadow).then_some(outcome);
        // A sticky request takes the same branch whatever the roll.
        match report.destinations.iter_mut().find(|known| known.destination == route.destination) {
            Some(known) => known.share = ((known.share + share) * 1e6).round() / 1e6,
            None => report.destinations.push(route),
        }
    }
    Ok(None)
}

fn describe(step: Trace, config: &Config, mask: &Mask, report: &mut Report, route: &mut Route) {
    match step {
        Trace::Rule(rule) => report.rule = Some(rule.name.clone()),
        Trace::Tags(tags) => report.tags = list_tags(config, tags, mask),
        Trace::Policy(layers) => report.policy = settings(layers),
        Trace::KeyPart(part, name, value) => {
            report.cache_key.push(key_part(part, name, value, mask))
        }
        Trace::Destination(Destination::Recorded) => route.destination = "recorded".into(),
        Trace::Destination(Destination::Route) => route.destination = "route".into(),
        Trace::Destination(Destination::Tags(tags)) => {
            let pair =
                |(tag, value): &(TagId, String)| format!("{}: {value}", config.tag_names.get(*tag));
            route.destination =
                format!("{{{}}}", tags.iter().map(pair).collect::<Vec<_>>().join(", "));
        }
        Trace::Target(target, outbound) => {
            route.outbound = outbound.map(|outbound| outbound.name.clone());
            route.target =
                Some(mask.text(format!("{}://{}", target.scheme(), target.authority()).as_bytes()));
            route.guard = Some(match config.targets.entry_for(target) {
                _ if config.block.has_target(target) => "refused: `block` lists it".into(),
                Some(entry) => format!("allowed by targets.allow[{entry}]"),
                None => "refused: no entry of targets.allow covers it".into(),
            });
        }
    }
}

fn answer(config: &Config, query: &Query) -> Answer {
    let identity = config.access_control.identity_headers.iter().map(|name| (name.as_str(), "..."));
    let status = config.access_control.allow_statuses.iter().min().unwrap_or(&200).to_string();
    let headers = match &query.answer {
        // The first status counts.
        Some(headers) => headers.iter().cloned().chain([(":status".into(), status)]).collect(),
        None => identity.chain([(":status", &*status)]).collect(),
    };
    Answer { headers, body: Vec::new() }
}

fn list_tags(config: &Config, tags: &Tags, mask: &Mask) -> Vec<Named> {
    let named = |(index, name): (usize, &String)| {
        Some(Named { name: name.clone(), value: mask.text(tags.get(TagId(index))?) })
    };
    config.tag_names.0.iter().enumerate().filter_map(named).collect()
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

fn key_part(part: KeyPart, name: &str, value: &[u8], mask: &Mask) -> String {
    match part {
        KeyPart::Method => format!("method {}", mask.text(value)),
        KeyPart::Authority => format!("authority {}", mask.text(value)),
        KeyPart::Header => format!("header {name}"),
        KeyPart::PathAndQuery => format!("path and query {}", mask.path(value)),
        KeyPart::Rule => format!("rule {name}"),
        KeyPart::CacheAs => format!("cacheAs {name}"),
        KeyPart::AllowAnonymous => "allowAnonymous".into(),
        KeyPart::Token => "token".into(),
        KeyPart::Tag | KeyPart::DestinationTag => format!("tag {name}={}", mask.text(value)),
        KeyPart::Credential => format!("credential {name}"),
        KeyPart::CheckQuery => format!("checkQuery {name}={}", mask.parameter(name, value)),
    }
}

fn check(config: &Config, request: &Request, plan: &Plan, mask: &Mask) -> CheckSent {
    let (check, _) = pipeline::check(config, request, plan, &[]);
    let header = |(name, value): &(&str, Cow<str>)| Named {
        name: name.to_string(),
        value: mask.header(name, value.as_bytes()),
    };
    CheckSent {
        cluster: config.access_control.cluster.clone(),
        method: check.method.into(),
        authority: check.authority.into(),
        path: mask.path(check.path.as_bytes()),
        headers: check.headers.iter().map(header).collect(),
        max_body_bytes: plan.rule.forward_body,
    }
}

fn changes(edits: &Edits, mask: &Mask) -> Vec<String> {
    let change =
        |(edit, name, value): (Edit, &[u8], &[u8])| match (edit, String::from_utf8_lossy(name)) {
            (Edit::Set, name) => format!("set {name}: {}", mask.header(&name, value)),
            (Edit::Add, name) => format!("add {name}: {}", mask.header(&name, value)),
            (Edit::Remove, name) => format!("remove {name}"),
        };
    edits.iter().map(change).collect()
}

fn response(Refusal { reason, message, .. }: Refusal) -> Response {
    let (status, reason) = reason.status_and_code();
    Response { status, reason, message: message.into_owned() }
}
