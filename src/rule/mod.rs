//! Finds the first rule that a request matches.

pub mod pattern;

use percent_encoding::percent_decode;

use crate::destination::Branch;
use crate::modify::Modify;
use crate::policy::PolicyLayer;
use crate::refusal::{Reason, Refusal};
use crate::request::Request;
use crate::tags::{Source, TagId};
use crate::template::Template;
use pattern::{Captures, Pattern};

#[derive(Default)]
pub struct Rule {
    /// Its place in the configuration.
    pub index: usize,
    pub name: String,
    pub matcher: Matcher,
    pub sources: Vec<(TagId, Source)>,
    pub check_query: Vec<(String, Template)>,
    pub cache_by: Option<Vec<TagId>>,
    /// The most bytes of body that go with the check.
    pub forward_body: Option<usize>,
    pub policy: Option<PolicyLayer>,
    pub modify: Modify,
    /// A plain `destination` is a split with one branch.
    pub split: Vec<Branch>,
    pub sticky_by: Vec<TagId>,
}

#[derive(Default)]
pub struct Matcher {
    /// Empty for any.
    pub methods: Vec<String>,
    pub host: Option<Pattern>,
    pub path: Option<Pattern>,
    /// A name with no pattern need only be present.
    pub headers: Vec<(String, Option<Pattern>)>,
    pub query: Vec<(String, Option<Pattern>)>,
}

/// The rule, and what its patterns captured.
pub fn find<'r>(rules: &'r [Rule], request: &Request) -> Result<(&'r Rule, Captures), Refusal> {
    let mut captures = Captures::new();
    for rule in rules {
        if rule.matcher.holds(request, &mut captures)? {
            return Ok((rule, captures));
        }
        captures.clear();
    }
    Err(Reason::NoRule.because("No rule matches this request."))
}

impl Matcher {
    fn holds(&self, request: &Request, captures: &mut Captures) -> Result<bool, Refusal> {
        if !self.path.as_ref().is_none_or(|path| path.matches(request.path.as_bytes(), captures)) {
            return Ok(false);
        }
        // Only the path is matched while still escaped.
        for (_, value) in captures.iter_mut().filter(|(_, value)| value.contains(&b'%')) {
            *value = percent_decode(value).collect();
        }
        let method = self.methods.is_empty() || self.methods.iter().any(|m| m == request.method);
        let mut host = |host: &Pattern| host.matches(request.host().as_bytes(), captures);
        if !method || !self.host.as_ref().is_none_or(&mut host) {
            return Ok(false);
        }
        for (name, pattern) in &self.headers {
            if !value_holds(pattern, request.header(name)?, captures) {
                return Ok(false);
            }
        }
        for (name, pattern) in &self.query {
            if !value_holds(pattern, request.query.value(name)?.as_deref(), captures) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn value_holds(pattern: &Option<Pattern>, value: Option<&[u8]>, captures: &mut Captures) -> bool {
    value.is_some_and(|value| pattern.as_ref().is_none_or(|p| p.matches(value, captures)))
}
