//! `cu-router explain`.

use std::path::PathBuf;

use cu_router::cli::{Loaded, Named, Query, Report, Response, Route};

use crate::finding::Finding;
use crate::{document, plugins};

#[derive(clap::Args)]
pub struct Arguments {
    /// As for `check`
    file: PathBuf,
    method: String,
    /// A URL, or a path with its query
    url: String,
    /// A header of the request, as 'name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The service's answer: a status (200 unless given) or a header, as 'name: value'. Repeatable
    #[arg(long, value_name = "STATUS|HEADER")]
    answer: Vec<String>,
    /// The policy that the request's route names
    #[arg(long, value_name = "NAME")]
    route_policy: Option<String>,
    /// Which plugin, if the file configures several
    #[arg(long, value_name = "NAME")]
    plugin: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<String, String> {
    let query = query(arguments).map_err(|why| format!("error: {why}\n"))?;
    let report = load(arguments).map_err(|error| error.render(&arguments.file))?.explain(&query);
    if arguments.json {
        return serde_json::to_string_pretty(&report)
            .map(|json| json + "\n")
            .map_err(|e| e.to_string());
    }
    Ok(text(&report))
}

fn load(arguments: &Arguments) -> Result<Loaded, Finding> {
    let documents = document::read(&arguments.file)?;
    let mut plugins = plugins::find(&documents)?;
    let names: Vec<_> = plugins.iter().map(|plugin| plugin.name).collect();
    plugins.retain(|plugin| arguments.plugin.as_ref().is_none_or(|name| name == plugin.name));
    match plugins.as_slice() {
        [one] => one.load(),
        _ => Err(Finding::error(0, format!("it configures {names:?}; choose one with --plugin"))),
    }
}

fn query(arguments: &Arguments) -> Result<Query, String> {
    let (authority, path) = split_url(&arguments.url)?;
    let mut request: Vec<_> =
        arguments.headers.iter().map(|h| header(h, "-H")).collect::<Result<_, _>>()?;
    let host = request.extract_if(.., |(name, _)| name == "host").last().map(|(_, host)| host);
    request.extend([
        (":method".into(), arguments.method.to_uppercase()),
        (":authority".into(), host.unwrap_or(authority.into())),
        (":path".into(), path),
    ]);

    let part = |text: &String| match text.parse::<u16>() {
        Ok(status) => Ok((":status".into(), status.to_string())),
        Err(_) => header(text, "--answer"),
    };
    let mut answer: Vec<_> = arguments.answer.iter().map(part).collect::<Result<_, _>>()?;
    // The first status counts.
    answer.push((":status".into(), "200".into()));
    let answer = (!arguments.answer.is_empty()).then_some(answer);
    Ok(Query { request, route_policy: arguments.route_policy.clone(), answer })
}

/// Not with a URL parser, which would tidy away the very spellings that the filter refuses.
fn split_url(url: &str) -> Result<(&str, String), &'static str> {
    if url.starts_with('/') {
        return Ok(("gateway.example", url.into()));
    }
    let (_, rest) = url.split_once("://").ok_or("write the URL as http://host/path or /path")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    Ok((host, format!("/{}", path.strip_prefix('/').unwrap_or(path))))
}

/// The error does not quote the argument, which may be a token.
fn header(text: &str, flag: &str) -> Result<(String, String), String> {
    match text.split_once(':') {
        Some((name, value)) if !name.is_empty() && !name.contains([' ', '=']) => {
            Ok((name.to_lowercase(), value.trim().into()))
        }
        _ => Err(format!("write each header of {flag} as 'name: value'")),
    }
}

fn text(report: &Report) -> String {
    let named = |all: &[Named], glue| -> Vec<_> {
        all.iter().map(|Named { name, value }| format!("{name}{glue}{value}")).collect()
    };
    let mut out = section("rule", report.rule.clone());
    out += &section("tags", named(&report.tags, " = "));
    out += &section(
        "policy",
        report.policy.iter().map(|s| format!("{:<14}{:<8}{}", s.name, s.value, s.from)),
    );
    if let Some(check) = &report.check {
        let mut lines = vec![
            format!("{} {}", check.method, check.path),
            format!("on cluster {}, with host {}", check.cluster, check.authority),
        ];
        lines.extend(named(&check.headers, ": "));
        lines.extend(check.max_body_bytes.map(|max| format!("the body, up to {max} bytes")));
        out += &section("check", lines);
    }
    out += &section("cache key", report.cache_key.clone());
    out += &section("verdict", report.verdict.clone());
    out.extend(report.destinations.iter().map(route));
    out + &section("answer", report.response.as_ref().map(response))
}

fn route(route: &Route) -> String {
    let share = if route.share < 100.0 {
        format!(" ({:.1}% of requests)", route.share)
    } else {
        String::new()
    };
    let origin = route
        .outbound
        .as_ref()
        .map_or("the recorded URI".into(), |name| format!("outbound {name}"));
    [
        section("destination", [format!("{}{share}", route.destination)]),
        section("target", route.target.as_ref().map(|target| format!("{target}, from {origin}"))),
        section("guard", route.guard.clone()),
        section("request", route.request_changes.clone()),
        section("response", route.response_changes.clone()),
        section("answer", route.response.as_ref().map(response)),
    ]
    .concat()
}

fn response(Response { status, reason, message }: &Response) -> String {
    format!("{status} {reason}: {message}")
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let titles = std::iter::once(title).chain(std::iter::repeat(""));
    titles.zip(lines).map(|(title, line)| format!("{title:<13}{line}\n")).collect()
}
