//! Checks a rule's `match`.

use memchr::memmem::Finder;

use super::error::{At, Result, bad, each, invalid};
use super::scope::{Piece, Scope, When, pieces};
use super::shapes::AnyValue;
use super::{names, regexes, spec};
use crate::http::is_token;
use crate::model::pattern::{MatchTemplate, Pattern, Placeholder, WholeRegex};
use crate::model::rule::Matcher;

#[derive(Clone, Copy, PartialEq)]
enum Subject {
    Host,
    Path,
    Value,
}

pub fn matcher(spec: &spec::Match, scope: &mut Scope) -> Result<Matcher> {
    let mut whole = |spec: &Option<spec::Pattern>, subject| {
        let Some(spec::Pattern { exact, prefix, contains, regex, template }) = spec else {
            return Ok(None);
        };
        match pattern([exact, prefix, contains, regex, template], subject, scope)? {
            None => invalid("it is empty", "set exact, prefix, contains, regex or template"),
            some => Ok(some),
        }
    };
    let host = whole(&spec.host, Subject::Host).at("host")?;
    let path = whole(&spec.path, Subject::Path).at("path")?;
    let headers = each(&spec.headers, |spec| {
        Ok((scope.shared.client_header(&spec.name).at("name")?, value(spec, scope)?))
    });
    let headers = headers.at("headers")?;
    let query = each(&spec.query, |spec| {
        Ok((scope.shared.query_param(&spec.name).at("name")?, value(spec, scope)?))
    });
    Ok(Matcher {
        methods: methods(&spec.method).at("method")?,
        host,
        path,
        headers,
        query: query.at("query")?,
    })
}

fn methods(spec: &Option<AnyValue>) -> Result<Vec<String>> {
    let method = |text: &String| {
        if is_token(text) && !text.bytes().any(|b| b.is_ascii_lowercase() || b == b'*') {
            return Ok(text.clone());
        }
        bad(text, "is not a method", "write it in capitals, such as GET, or leave `method` out")
    };
    match spec {
        None => Ok(Vec::new()),
        Some(AnyValue::Text(one)) => Ok(vec![method(one)?]),
        Some(AnyValue::List(many)) if !many.is_empty() => each(many, method),
        Some(_) => invalid("it names no method", "write GET, or a list such as [GET, POST]"),
    }
}

fn value(spec: &spec::NamedPattern, scope: &mut Scope) -> Result<Option<Pattern>> {
    pattern([&spec.exact, &spec.prefix, &spec.contains, &spec.regex, &None], Subject::Value, scope)
}

fn pattern(
    kinds: [&Option<String>; 5],
    subject: Subject,
    scope: &mut Scope,
) -> Result<Option<Pattern>> {
    if kinds.into_iter().flatten().count() > 1 {
        return invalid("it has more than one way to match", "keep one");
    }
    let literal = |text: &str| literal(text, subject);
    Ok(Some(match kinds {
        [Some(text), ..] if subject == Subject::Host => {
            Pattern::Exact(literal(text.trim_end_matches('.')).at("exact")?)
        }
        [Some(text), ..] => Pattern::Exact(literal(text).at("exact")?),
        [_, Some(text), ..] if subject == Subject::Path => {
            Pattern::Segments(literal(text).at("prefix")?.trim_end_matches('/').into())
        }
        [_, Some(text), ..] => Pattern::Prefix(literal(text).at("prefix")?),
        [_, _, Some(text), ..] => {
            let needle = match subject {
                Subject::Path if text.starts_with(|first| first != '/') => {
                    literal(&format!("/{text}")).map(|path| path.replacen('/', "", 1))
                }
                _ => literal(text),
            };
            Pattern::Contains(Box::new(Finder::new(&needle.at("contains")?).into_owned()))
        }
        [.., Some(text), _] => Pattern::Regex(whole_regex(text, subject, scope).at("regex")?),
        [.., Some(text)] => Pattern::Template(match_template(text, subject, scope).at("template")?),
        _ => return Ok(None),
    }))
}

fn literal(text: &str, subject: Subject) -> Result<String> {
    match subject {
        _ if text.is_empty() => {
            bad(text, "is empty, and an empty value is absent", "write a value")
        }
        Subject::Path if text.contains('{') => bad(text, "has a brace", "use `template` for tags"),
        Subject::Path => names::path(text),
        Subject::Host => host_text(text),
        Subject::Value => Ok(text.into()),
    }
}

fn host_text(text: &str) -> Result<String> {
    let legal = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if text.bytes().all(legal) || (text.starts_with('[') && text.ends_with(']')) {
        return Ok(text.to_ascii_lowercase());
    }
    bad(text, "is not part of a host", "write ASCII with no port; for a wildcard, use a template")
}

fn match_template(text: &str, subject: Subject, scope: &mut Scope) -> Result<MatchTemplate> {
    let is_path = subject == Subject::Path;
    let below = text.strip_suffix("/**").filter(|_| is_path);
    let separator = if is_path { b'/' } else { b'.' };
    let mut template = MatchTemplate {
        head: String::new(),
        placeholders: Vec::new(),
        separator,
        and_below: below.is_some(),
    };
    let body = below.unwrap_or(if is_path { text } else { text.trim_end_matches('.') });
    // No tag's name has anything that this would respell.
    let body = if is_path && !body.is_empty() { names::path(body)? } else { body.into() };
    if text.is_empty() || body.contains('*') {
        return bad(
            text,
            "is not a template",
            "write {tag} for a segment, and /** only at a path's end",
        );
    }
    for piece in pieces(&body)? {
        match (piece, template.placeholders.last_mut()) {
            (Piece::Text(part), last) => {
                let part = if is_path { part } else { host_text(&part)? };
                match last {
                    None => template.head = part,
                    Some(placeholder) => {
                        placeholder.suffix =
                            part.bytes().take_while(|byte| *byte != separator).count();
                        placeholder.text = part;
                    }
                }
            }
            (Piece::Placeholder(_), Some(last)) if last.suffix == last.text.len() => {
                return bad(text, "has two tags in one segment or label", "use a regex");
            }
            (Piece::Placeholder(name), _) => {
                let number = name.strip_suffix(":number");
                let tag = scope.define(number.unwrap_or(name), When::BeforeCheck)?;
                let digits_only = number.is_some();
                template.placeholders.push(Placeholder {
                    tag,
                    digits_only,
                    text: String::new(),
                    suffix: 0,
                });
            }
        }
    }
    Ok(template)
}

fn whole_regex(text: &str, subject: Subject, scope: &mut Scope) -> Result<WholeRegex> {
    // On its own first, or `a)|(b` would escape the anchors.
    regexes::build(text, text)?;
    let flags = if subject == Subject::Host { "i" } else { "" };
    let regex = scope.shared.regexes.compile(text, &format!(r"\A(?{flags}:{text})\z"))?;
    let mut groups = Vec::new();
    for (group, name) in regex.compiled.capture_names().enumerate() {
        if let Some(name) = name {
            groups.push((group, scope.define(name, When::BeforeCheck)?));
        }
    }
    let fold =
        |text: &str| if subject == Subject::Host { text.to_ascii_lowercase() } else { text.into() };
    let literal = Box::new(Finder::new(&fold(&regexes::required_literal(text))).into_owned());
    Ok(WholeRegex { regex, head: fold(regexes::literal_head(text)), literal, groups })
}
