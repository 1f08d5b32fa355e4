//! The ways to match one value.

use std::borrow::Cow;

use memchr::memmem::Finder;
use regex_lite::Regex;

use crate::model::tags::TagId;

pub type Captures<'v> = Vec<(TagId, Cow<'v, [u8]>)>;

pub enum Pattern {
    Exact(String),
    Prefix(String),
    /// A prefix of whole path segments, with no trailing slash.
    Segments(String),
    Contains(Box<Finder<'static>>),
    Template(MatchTemplate),
    Regex(WholeRegex),
}

/// A match template: `head`, then each placeholder with the text that follows it.
pub struct MatchTemplate {
    pub head: String,
    pub placeholders: Vec<Placeholder>,
    /// `/` in a path, `.` in a host.
    pub separator: u8,
    /// It ended in `/**`.
    pub and_below: bool,
}

pub struct Placeholder {
    pub tag: TagId,
    pub digits_only: bool,
    pub text: String,
    /// How much of `text` lies in the placeholder's own segment.
    pub suffix: usize,
}

pub struct WholeRegex {
    pub regex: Regex,
    /// What every match starts with, which spares most values the regex engine.
    pub head: String,
    /// Each named group's number and tag.
    pub groups: Vec<(usize, TagId)>,
}

impl Pattern {
    /// May leave captures behind when it does not match.
    pub fn matches<'v>(&self, value: &'v [u8], captures: &mut Captures<'v>) -> bool {
        match self {
            Self::Exact(text) => value == text.as_bytes(),
            Self::Prefix(text) => value.starts_with(text.as_bytes()),
            Self::Segments(text) => value.strip_prefix(text.as_bytes()).is_some_and(ends_segment),
            Self::Contains(finder) => finder.find(value).is_some(),
            Self::Template(template) => template.matches(value, captures).is_some(),
            Self::Regex(regex) => regex.matches(value, captures),
        }
    }
}

fn ends_segment(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b'/'))
}

impl MatchTemplate {
    fn matches<'v>(&self, value: &'v [u8], captures: &mut Captures<'v>) -> Option<()> {
        let mut rest = value.strip_prefix(self.head.as_bytes())?;
        for placeholder in &self.placeholders {
            let segment = rest.iter().take_while(|byte| **byte != self.separator).count();
            let (taken, after) = rest.split_at_checked(segment.checked_sub(placeholder.suffix)?)?;
            if taken.is_empty()
                || (placeholder.digits_only && !taken.iter().all(u8::is_ascii_digit))
            {
                return None;
            }
            rest = after.strip_prefix(placeholder.text.as_bytes())?;
            captures.push((placeholder.tag, taken.into()));
        }
        (rest.is_empty() || (self.and_below && ends_segment(rest))).then_some(())
    }
}

impl WholeRegex {
    fn matches<'v>(&self, value: &'v [u8], captures: &mut Captures<'v>) -> bool {
        if !value.starts_with(self.head.as_bytes()) {
            return false;
        }
        // A lossy reading could give two values one tag.
        let Some(found) = str::from_utf8(value).ok().and_then(|text| self.regex.captures(text))
        else {
            return false;
        };
        for &(group, tag) in &self.groups {
            captures.extend(found.get(group).map(|text| (tag, text.as_str().as_bytes().into())));
        }
        true
    }
}
