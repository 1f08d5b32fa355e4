//! A rule's changes to the path and headers, made after the check.

use regex_lite::Regex;

use crate::headers::Edit;
use crate::refusal::{Reason, Refusal};
use crate::request::{Request, path};
use crate::tags::Tags;
use crate::template::Template;
use crate::text::cut;

#[derive(Default)]
pub struct Modify {
    pub path: Option<Rewrite>,
    pub request_headers: HeaderChanges,
    pub response_headers: HeaderChanges,
}

pub enum Rewrite {
    /// Replaces the first `matched` bytes. Neither they nor `with` end in a slash.
    Prefix { matched: usize, with: Template },
    /// The text of `with` refers to groups as `${name}`.
    Regex { pattern: Regex, with: Template },
}

#[derive(Default)]
pub struct HeaderChanges {
    pub remove: Vec<String>,
    pub set: Vec<(String, Template)>,
    pub add: Vec<(String, Template)>,
}

impl Rewrite {
    /// The new path, with the client's query.
    pub fn apply(&self, request: &Request, tags: &Tags) -> Result<String, Refusal> {
        let (Self::Prefix { with, .. } | Self::Regex { with, .. }) = self;
        let with = with.escaped(tags).ok_or_else(|| {
            Reason::AmbiguousRequest.because("The request lacks a tag that its new path needs.")
        })?;
        let mut new = match self {
            Self::Prefix { matched, .. } => with + request.path.get(*matched..).unwrap_or_default(),
            Self::Regex { pattern, .. } => pattern.replace(&request.path, with).into_owned(),
        };
        if !new.starts_with('/') {
            new.insert(0, '/');
        }
        // Harmless pieces can add up to a dot segment.
        path::normalize(&new)?;
        let (old, _) = cut(request.path_and_query, b'?');
        Ok(new + request.path_and_query.get(old.len()..).unwrap_or_default())
    }
}

impl HeaderChanges {
    pub fn append_to<'a>(&'a self, edits: &mut Vec<Edit<'a>>, tags: &Tags) {
        let render = |value: &Template| Some(value.verbatim(tags)?.trim_ascii().to_vec().into());
        edits.extend(self.remove.iter().map(|name| Edit::Remove(name.as_bytes())));
        for (name, value) in &self.set {
            // With its tag absent the header goes, or the client's copy would pass for the rule's.
            edits.push(render(value).map_or(Edit::Remove(name.as_bytes()), |v| Edit::Set(name, v)));
        }
        for (name, value) in &self.add {
            edits.extend(render(value).map(|value| Edit::Add(name, value)));
        }
    }
}
