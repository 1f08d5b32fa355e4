//! Finds the first rule that a request matches, and reads that rule's tags.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::rc::Rc;

use percent_encoding::percent_decode;

use super::verdict::Allow;
use crate::http::query::Query;
use crate::http::refusal::{Reason, Result};
use crate::http::request::Request;
use crate::model::pattern::{Captures, Pattern};
use crate::model::regex::Budget;
use crate::model::rule::{Matcher, Rewrite, Rule};
use crate::model::tags::{TagNames, TagSource, Tags};

/// One request on its way through the rules.
pub struct Matching<'a> {
    request: &'a Request,
    query: &'a Query<'a>,
    host: &'a OnceCell<String>,
    budget: Budget,
    /// Only the path is matched while still escaped, so its captures are kept apart.
    in_path: Captures<'a>,
    elsewhere: Captures<'a>,
}

impl<'a> Matching<'a> {
    pub fn new(request: &'a Request, query: &'a Query, host: &'a OnceCell<String>) -> Self {
        let (budget, in_path, elsewhere) = Default::default();
        Self { request, query, host, budget, in_path, elsewhere }
    }

    pub fn find<'r>(&mut self, rules: &'r [Rc<Rule>]) -> Result<&'r Rc<Rule>> {
        for rule in rules {
            if self.holds(&rule.matcher)? {
                return Ok(rule);
            }
            self.in_path.clear();
            self.elsewhere.clear();
        }
        Err(Reason::NoRule.because("No rule matches this request."))
    }

    /// The tags of the rule that was found.
    pub fn into_tags(mut self, names: &TagNames, rule: &Rule) -> Result<Tags> {
        if let Some(Rewrite::Regex { pattern, .. }) = &rule.modify.path {
            self.budget.spend_on(pattern, fits(rule, self.request.path.as_bytes())?)?;
        }
        let mut tags = Tags::default();
        for (tag, value) in self.in_path {
            tags.insert(names, tag, Cow::from(percent_decode(fits(rule, value)?)).into())?;
        }
        for (tag, value) in self.elsewhere {
            tags.insert(names, tag, fits(rule, value)?.into())?;
        }
        for (tag, source) in &rule.sources {
            let value = match source {
                TagSource::Query(name) => self.query.value(name)?,
                TagSource::Header(name) => self.request.header(name)?,
                TagSource::Answer(_) => None,
            };
            tags.insert(names, *tag, fits(rule, value.unwrap_or_default())?.into())?;
        }
        Ok(tags)
    }

    fn holds(&mut self, matcher: &Matcher) -> Result<bool> {
        let (Matcher { methods, host, path, headers, query }, request) = (matcher, self.request);
        if let Some(path) = path
            && !path.matches(request.path.as_bytes(), &mut self.in_path, &mut self.budget)?
        {
            return Ok(false);
        }
        let mut holds = methods.is_empty() || methods.contains(&request.method);
        if holds && host.is_some() {
            holds = self.takes(host, Some(self.host.get_or_init(|| request.host()).as_bytes()))?;
        }
        for (name, pattern) in headers {
            holds = holds && self.takes(pattern, request.header(name)?)?;
        }
        for (name, pattern) in query {
            holds = holds && self.takes(pattern, self.query.value(name)?)?;
        }
        Ok(holds)
    }

    fn takes(&mut self, pattern: &Option<Pattern>, value: Option<&'a [u8]>) -> Result<bool> {
        let (Some(pattern), Some(value)) = (pattern, value) else { return Ok(value.is_some()) };
        pattern.matches(value, &mut self.elsewhere, &mut self.budget)
    }
}

fn fits<'v>(rule: &Rule, value: &'v [u8]) -> Result<&'v [u8]> {
    let too_long = || Reason::RequestTooLong.because("A tag is too long for the rule's templates.");
    (value.len() <= rule.max_value).then_some(value).ok_or_else(too_long)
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
            tags.to_mut().insert(names, *tag, fits(rule, value)?.into())?;
        }
    }
    Ok(tags)
}
