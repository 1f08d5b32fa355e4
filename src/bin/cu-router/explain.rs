//! `cu-router explain`.

use std::path::PathBuf;

use cu_router::cli::{Named, Query, Report, Response, Route};

use crate::finding::Finding;
use crate::scan;
use crate::setup::{Setup, Upstream};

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
    /// The service's answer: a status (an allow unless given) or a header, as 'name: value'. Repeatable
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
    let report = report(arguments, &query).map_err(|error| error.render(&arguments.file))?;
    if arguments.json {
        return serde_json::to_string_pretty(&report)
            .map(|json| json + "\n")
            .map_err(|e| e.to_string());
    }
    Ok(text(&report))
}

fn report(arguments: &Arguments, query: &Query) -> Result<Report, Finding> {
    let setup = scan::scan(&arguments.file)?;
    let mut plugins = setup.distinct_plugins();
    let names: Vec<_> = plugins.iter().map(|(_, plugin)| plugin.name.clone()).collect();
    plugins.retain(|(_, it)| arguments.plugin.as_ref().is_none_or(|name| *name == it.name));
    let [(index, plugin)] = plugins[..] else {
        return Err(Finding::error(
            0,
            format!("it configures {names:?}; choose one with --plugin"),
        ));
    };
    let loaded = plugin.configuration.loaded.as_ref().map_err(Finding::clone)?;
    let mut report = loaded.explain(query);
    let wiring = loaded.wiring();
    let header = wiring.scheme_header.filter(|_| !wiring.is_shadow);
    for route in report.destinations.iter_mut().filter(|route| route.response.is_none()) {
        if route.target.as_ref().is_some_and(|target| target.starts_with("https:")) {
            route.response = header.and_then(|header| tls_refusal(&setup, index, header));
        }
        if route.response.is_some() {
            route.request_changes.clear();
            route.response_changes.clear();
        }
    }
    Ok(report)
}

/// The answer of the routes for TLS units, if they reach none, as the chart's with TLS off.
fn tls_refusal(setup: &Setup, plugin: usize, scheme_header: &str) -> Option<Response> {
    let mut routes = setup.routes_of(plugin);
    routes.retain(|route| route.requires(scheme_header, "https"));
    let answer = |route: &&crate::setup::Route| match route.upstream {
        Upstream::Answer(status) => Some((status, route.name.clone())),
        _ => None,
    };
    let (status, name) =
        routes.iter().map(answer).collect::<Option<Vec<_>>>()?.into_iter().next()?;
    let message = format!("The unit needs TLS, and {name} answers such requests by itself.");
    Some(Response { status, reason: "tls-unavailable", message })
}

fn query(arguments: &Arguments) -> Result<Query, String> {
    let (scheme, authority, path) = split_url(&arguments.url)?;
    let mut request: Vec<_> =
        arguments.headers.iter().map(|h| header(h, "-H")).collect::<Result<_, _>>()?;
    let host = request.extract_if(.., |(name, _)| name == "host").last().map(|(_, host)| host);
    request.extend([
        (":method".into(), arguments.method.to_uppercase()),
        (":scheme".into(), scheme.into()),
        (":authority".into(), host.unwrap_or(authority.into())),
        (":path".into(), path),
    ]);

    let part = |text: &String| match text.parse::<u16>() {
        Ok(status) => Ok((":status".into(), status.to_string())),
        Err(_) => header(text, "--answer"),
    };
    let answer: Vec<_> = arguments.answer.iter().map(part).collect::<Result<_, _>>()?;
    let answer = (!arguments.answer.is_empty()).then_some(answer);
    Ok(Query { request, route_policy: arguments.route_policy.clone(), answer })
}

/// Not with a URL parser, which would tidy away the very spellings that the filter refuses.
fn split_url(url: &str) -> Result<(&str, &str, String), &'static str> {
    if url.starts_with('/') {
        return Ok(("http", "gateway.example", url.into()));
    }
    let (scheme, rest) =
        url.split_once("://").ok_or("write the URL as http://host/path or /path")?;
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let host = authority.rsplit('@').next().unwrap_or_default();
    let is_tls = ["https", "wss"].iter().any(|tls| scheme.eq_ignore_ascii_case(tls));
    let scheme = if is_tls { "https" } else { "http" };
    Ok((scheme, host, format!("/{}", path.strip_prefix('/').unwrap_or(path))))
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
    let unchanged = "the request goes on unchanged, and the rest is what enforce mode would do";
    let mut out = section("mode", report.mode.map(|mode| format!("{mode}: {unchanged}")));
    out += &section("rule", report.rule.clone());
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
    out += &section("answer", report.response.as_ref().map(response));
    out + &section("counted as", report.shadow_outcome.map(String::from))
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
    let target = route.target.as_ref().map(|target| format!("{target}, from {origin}"));
    let unrouted = (route.destination == "route").then(|| "wherever Envoy's route leads".into());
    [
        section("destination", [format!("{}{share}", route.destination)]),
        section("target", target.or(unrouted)),
        section("guard", route.guard.clone()),
        section("request", route.request_changes.clone()),
        section("response", route.response_changes.clone()),
        section("answer", route.response.as_ref().map(response)),
        section("counted as", route.shadow_outcome.map(String::from)),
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
