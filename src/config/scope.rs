//! Which tags exist where, and the templates that use them.

use super::error::{Result, at_most, bad};
use super::names;
use super::regexes::Regexes;
use crate::http::headers::same_name;
use crate::model::tags::TagId;
use crate::model::template::{Part, Template};

const MAX_TAGS: usize = 10_000;

/// What all rules build up together.
pub struct Shared<'c> {
    pub own_headers: Vec<String>,
    pub credential_params: &'c [String],
    pub tag_headers: Vec<String>,
    pub tag_names: Vec<String>,
    pub query_names: Vec<String>,
    pub regexes: Regexes,
}

/// The tags of one rule.
pub struct Scope<'s, 'c> {
    pub shared: &'s mut Shared<'c>,
    pub from_request: Vec<TagId>,
    from_answer: Vec<TagId>,
    /// How many times the rule copies a value of the request or the answer, at most.
    pub copies: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum When {
    BeforeCheck,
    AfterCheck,
}

/// A piece of a template, before its tags are looked up.
pub enum Piece<'t> {
    Text(String),
    Placeholder(&'t str),
}

/// The place of `name` in `names`, where it is added if it is new.
pub fn intern(names: &mut Vec<String>, name: String) -> usize {
    names.iter().position(|known| *known == name).unwrap_or_else(|| {
        names.push(name);
        names.len() - 1
    })
}

impl<'c> Shared<'c> {
    pub fn new(own_headers: Vec<String>, credential_params: &'c [String]) -> Self {
        let (tag_headers, tag_names, regexes) = Default::default();
        let mut query_names = credential_params.to_vec();
        query_names.sort_unstable();
        Self { own_headers, credential_params, tag_headers, tag_names, query_names, regexes }
    }

    pub fn tag(&mut self, name: &str) -> Result<TagId> {
        at_most(self.tag_names.len(), MAX_TAGS)?;
        Ok(TagId(intern(&mut self.tag_names, names::name(name)?)))
    }

    pub fn known_tag(&self, name: &str) -> Option<TagId> {
        self.tag_names.iter().position(|known| known == name).map(TagId)
    }

    pub fn is_own(&self, header: &str) -> bool {
        self.own_headers.iter().any(|own| same_name(own.as_bytes(), header.as_bytes()))
    }

    /// A query parameter that a rule reads.
    pub fn query_param(&mut self, text: &str) -> Result<String> {
        let name = names::line(text)?;
        if let Err(place) = self.query_names.binary_search(&name) {
            self.query_names.insert(place, name.clone());
        }
        Ok(name)
    }

    /// A header of the request that a rule reads.
    pub fn client_header(&self, text: &str) -> Result<String> {
        let name = names::header(text)?;
        if name == "host" {
            return bad(text, "is not among a request's headers", "use match.host");
        }
        if self.is_own(&name) {
            let hint = "take it from the service, with a tag such as {answer: x-user-id}";
            return bad(text, "is written by the filter, so a client's copy is forged", hint);
        }
        Ok(name)
    }
}

impl<'s, 'c> Scope<'s, 'c> {
    pub fn new(shared: &'s mut Shared<'c>) -> Self {
        Self { shared, from_request: Vec::new(), from_answer: Vec::new(), copies: 1 }
    }

    pub fn define(&mut self, name: &str, known: When) -> Result<TagId> {
        let tag = self.shared.tag(name)?;
        self.copies += 1;
        match known {
            When::BeforeCheck => self.from_request.push(tag),
            When::AfterCheck => self.from_answer.push(tag),
        }
        Ok(tag)
    }

    pub fn find(&self, name: &str, needed: When) -> Result<TagId> {
        match self.shared.known_tag(name) {
            Some(tag) if self.from_request.contains(&tag) => Ok(tag),
            Some(tag) if self.from_answer.contains(&tag) => match needed {
                When::AfterCheck => Ok(tag),
                When::BeforeCheck => {
                    bad(name, "is known only after the check", "use a tag from the request")
                }
            },
            _ => bad(
                name,
                "is a tag that this rule does not define",
                "add it to the rule's `tags`, or capture it in `match`",
            ),
        }
    }

    pub fn template(&mut self, text: &str, needed: When) -> Result<Template> {
        // Each tag, and each reference to a regex's group, has a brace.
        self.copies += text.matches('{').count();
        template(text, &|name| self.find(name, needed))
    }
}

pub fn template(text: &str, find: &dyn Fn(&str) -> Result<TagId>) -> Result<Template> {
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return bad(text, "holds a control character", "write one line of text");
    }
    let part = |piece| match piece {
        Piece::Text(text) => Ok(Part::Text(text)),
        Piece::Placeholder(name) => find(name).map(Part::Tag),
    };
    pieces(text)?.into_iter().map(part).collect::<Result<_>>().map(Template)
}

/// Text and placeholders in turn, with text first and last, even if it is empty.
pub fn pieces(template: &str) -> Result<Vec<Piece<'_>>> {
    let mut pieces = Vec::new();
    let mut text = String::new();
    let mut chars = template.chars();
    while let Some(char) = chars.next() {
        let rest = chars.as_str();
        match (char, rest.split_once('}')) {
            ('{' | '}', _) if rest.starts_with(char) => text.extend(chars.next()),
            ('{', Some((name, after))) if !name.contains('{') => {
                pieces.extend([Piece::Text(std::mem::take(&mut text)), Piece::Placeholder(name)]);
                chars = after.chars();
            }
            ('{' | '}', _) => {
                let hint = "write {tag} for a tag, and {{ or }} for a brace itself";
                return bad(template, "has a brace with no partner", hint);
            }
            _ => text.push(char),
        }
    }
    pieces.push(Piece::Text(text));
    Ok(pieces)
}
