//! Checks a rule's `modify`.

use regex_lite::Regex;

use super::error::{At, Result, bad, each, invalid};
use super::scope::{Scope, When};
use super::{names, spec};
use crate::model::pattern::Pattern;
use crate::model::rule::{HeaderChanges, Matcher, Modify, Rewrite};

pub fn compile(spec: &spec::Modify, matcher: &Matcher, scope: &mut Scope) -> Result<Modify> {
    let path = spec.path.as_ref().map(|path| rewrite(path, matcher, scope));
    Ok(Modify {
        path: path.transpose().at("path")?,
        request_headers: headers(&spec.request_headers, scope).at("requestHeaders")?,
        response_headers: headers(&spec.response_headers, scope).at("responseHeaders")?,
    })
}

fn rewrite(spec: &spec::PathChange, matcher: &Matcher, scope: &mut Scope) -> Result<Rewrite> {
    match (&spec.rewrite_prefix, &spec.regex) {
        (Some(with), None) => prefix(with, matcher, scope).at("rewritePrefix"),
        (None, Some(spec)) => {
            let pattern = scope.shared.regexes.compile(&spec.pattern, &spec.pattern);
            let pattern = pattern.at("pattern").at("regex")?;
            let with = substitution(&spec.substitution, &pattern.compiled)
                .and_then(|text| scope.template(&text, When::AfterCheck));
            Ok(Rewrite::Regex { with: with.at("substitution").at("regex")?, pattern })
        }
        _ => invalid("it takes one `rewritePrefix` or one `regex`", "set one of them"),
    }
}

fn prefix(with: &str, matcher: &Matcher, scope: &mut Scope) -> Result<Rewrite> {
    let Some(Pattern::Segments(matched)) = &matcher.path else {
        let hint = "match the path by `prefix`, or rewrite it by `regex`";
        return bad(with, "has no matched prefix to replace", hint);
    };
    let with = match with.trim_end_matches('/') {
        "" => String::new(),
        with => names::path(with)?,
    };
    Ok(Rewrite::Prefix { matched: matched.len(), with: scope.template(&with, When::AfterCheck)? })
}

/// Checks each reference to a group, and respells it to pass through a template as `${group}`.
fn substitution(text: &str, pattern: &Regex) -> Result<String> {
    names::path_text(text)?;
    let mut out = String::new();
    let mut rest = text;
    while let Some((before, after)) = rest.split_once(['$', '\\']) {
        let digits = after.bytes().take_while(u8::is_ascii_digit).count();
        let braced = after.strip_prefix('{').and_then(|after| after.split_once('}'));
        let (group, after) = braced.or(after.split_at_checked(digits)).unwrap_or_default();
        let exists = match group.parse::<usize>() {
            Ok(number) => number < pattern.captures_len(),
            Err(_) => pattern.capture_names().any(|name| name == Some(group)),
        };
        if !exists {
            let hint = "write $1, \\1 or ${name} for one of its groups, and %24 for a dollar sign";
            return bad(text, "refers to a group that the pattern lacks", hint);
        }
        out += &[before, "${{", group, "}}"].concat();
        rest = after;
    }
    Ok(out + rest)
}

fn headers(spec: &Option<spec::HeaderChanges>, scope: &mut Scope) -> Result<HeaderChanges> {
    let Some(spec) = spec else {
        return Ok(HeaderChanges::default());
    };
    let name = |text: &String, scope: &Scope| {
        let name = names::plain_header(text)?;
        if scope.shared.is_own(&name) {
            let problem = "is an identity or target header, which only the filter may write";
            return bad(text, problem, "name another header");
        }
        Ok(name)
    };
    let remove = each(&spec.remove, |text| name(text, scope)).at("remove")?;
    let mut header = |spec: &spec::Header| {
        let value = scope.template(&spec.value, When::AfterCheck).at("value")?;
        Ok((name(&spec.name, scope).at("name")?, value))
    };
    Ok(HeaderChanges {
        remove,
        set: each(&spec.set, &mut header).at("set")?,
        add: each(&spec.add, header).at("add")?,
    })
}
