//! Finds the first rule that a request matches, and reads that rule's tags.

use std::borrow::Cow;
use std::rc::Rc;

use percent_encoding::percent_decode;

use super::verdict::Allow;
use crate::http::refusal::{Reason, Result};
use crate::http::request::Request;
use crate::model::pattern::{Captures, Pattern};
use crate::model::rule::{Matcher, Rule};
use crate::model::tags::{TagNames, TagSource, Tags};

/// The rule, and what its patterns captured.
pub fn find<'a>(
    rules: &'a [Rc<Rule>],
    request: &'a Request,
) -> Result<(&'a Rc<Rule>, Captures<'a>)> {
    let mut captures = Captures::new();
    for rule in rules {
        if holds(&rule.matcher, request, &mut captures)? {
            return Ok((rule, captures));
        }
        captures.clear();
    }
    Err(Reason::NoRule.because("No rule matches this request."))
}

fn holds<'a>(matcher: &Matcher, request: &'a Request, captures: &mut Captures<'a>) -> Result<bool> {
    let Matcher { methods, host, path, headers, query } = matcher;
    if !path.as_ref().is_none_or(|path| path.matches(request.path.as_bytes(), captures)) {
        return Ok(false);
    }
    // Only the path is matched while still escaped.
    for (_, value) in captures.iter_mut().filter(|(_, value)| value.contains(&b'%')) {
        *value = percent_decode(value).collect();
    }
    let mut takes = |pattern: &Option<Pattern>, value: Option<&[u8]>| {
        let (Some(pattern), Some(value)) = (pattern, value) else { return value.is_some() };
        let mut found = Captures::new();
        let matches = pattern.matches(value, &mut found);
        captures.extend(found.into_iter().map(|(tag, value)| (tag, value.into_owned().into())));
        matches
    };
    let mut holds = (methods.is_empty() || methods.contains(&request.method))
        && (host.is_none() || takes(host, Some(request.host().as_bytes())));
    for (name, pattern) in headers {
        holds = holds && takes(pattern, request.header(name)?);
    }
    for (name, pattern) in query {
        holds = holds && takes(pattern, request.query().value(name)?.as_deref());
    }
    Ok(holds)
}

pub fn read_tags(
    names: &TagNames,
    rule: &Rule,
    request: &Request,
    captures: Captures,
) -> Result<Tags> {
    let mut tags = Tags::default();
    for (tag, value) in captures {
        tags.insert(names, tag, value.into())?;
    }
    for (tag, source) in &rule.sources {
        let value = match source {
            TagSource::Query(name) => request.query().value(name)?.map(Vec::from),
            TagSource::Header(name) => request.header(name)?.map(Vec::from),
            TagSource::Answer(_) => None,
        };
        tags.insert(names, *tag, value.unwrap_or_default())?;
    }
    Ok(tags)
}

pub fn add_answer_tags<'t>(
    names: &TagNames,
    rule: &Rule,
    allow: &Allow,
    tags: &'t Tags,
) -> Result<Cow<'t, Tags>> {
    let mut tags = Cow::Borrowed(tags);
    for (tag, source) in &rule.sources {
        if let TagSource::Answer(index) = source
            && let Some(value) = allow.tags.get(*index)
        {
            tags.to_mut().insert(names, *tag, value.to_vec())?;
        }
    }
    Ok(tags)
}
