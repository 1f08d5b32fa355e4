//! The ways to match one value.

use memchr::memmem::Finder;

use super::regex::{Budget, Regex, SEARCH_COST};
use super::tags::TagId;
use crate::http::refusal::Result;

pub type Captures<'v> = Vec<(TagId, &'v [u8])>;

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
    /// Text that every match contains, for the same purpose.
    pub literal: Box<Finder<'static>>,
    /// Each named group's number and tag.
    pub groups: Vec<(usize, TagId)>,
}

impl Pattern {
    /// Those that it captures.
    pub fn tags(&self) -> Vec<TagId> {
        match self {
            Self::Template(template) => template.placeholders.iter().map(|it| it.tag).collect(),
            Self::Regex(regex) => regex.groups.iter().map(|(_, tag)| *tag).collect(),
            _ => Vec::new(),
        }
    }

    /// May leave captures behind when it does not match.
    pub fn matches<'v>(
        &self,
        value: &'v [u8],
        captures: &mut Captures<'v>,
        budget: &mut Budget,
    ) -> Result<bool> {
        Ok(match self {
            Self::Exact(text) => value == text.as_bytes(),
            Self::Prefix(text) => value.starts_with(text.as_bytes()),
            Self::Segments(text) => value.strip_prefix(text.as_bytes()).is_some_and(ends_segment),
            Self::Contains(finder) => finder.find(value).is_some(),
            Self::Template(template) => template.matches(value, captures).is_some(),
            Self::Regex(regex) => regex.may_match(value, budget)? && regex.matches(value, captures),
        })
    }
}

fn ends_segment(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b'/'))
}

impl MatchTemplate {
    fn matches<'v>(&self, value: &'v [u8], captures: &mut Captures<'v>) -> Option<()> {
        // Neighbouring rules mostly differ at the end, so that is the quickest way to rule one out.
        // Without it, the benchmark's request under 100 rules costs 13% more.
        let tail =
            self.placeholders.last().filter(|_| !self.and_below).map_or("", |last| &last.text);
        value.strip_suffix(tail.as_bytes())?;
        let mut rest = value.strip_prefix(self.head.as_bytes())?;
        for placeholder in &self.placeholders {
            let segment = memchr::memchr(self.separator, rest).unwrap_or(rest.len());
            let (taken, after) = rest.split_at_checked(segment.checked_sub(placeholder.suffix)?)?;
            if taken.is_empty()
                || (placeholder.digits_only && !taken.iter().all(u8::is_ascii_digit))
            {
                return None;
            }
            rest = after.strip_prefix(placeholder.text.as_bytes())?;
            captures.push((placeholder.tag, taken));
        }
        (rest.is_empty() || (self.and_below && ends_segment(rest))).then_some(())
    }
}

impl WholeRegex {
    /// If it may, pays for finding out.
    fn may_match(&self, value: &[u8], budget: &mut Budget) -> Result<bool> {
        if !value.starts_with(self.head.as_bytes()) {
            return Ok(false);
        }
        budget.spend(value, SEARCH_COST)?;
        if self.literal.find(value).is_none() {
            return Ok(false);
        }
        budget.spend_on(&self.regex, value).map(|()| true)
    }

    fn matches<'v>(&self, value: &'v [u8], captures: &mut Captures<'v>) -> bool {
        // A lossy reading could give two values one tag.
        let Some(found) =
            str::from_utf8(value).ok().and_then(|text| self.regex.compiled.captures(text))
        else {
            return false;
        };
        for &(group, tag) in &self.groups {
            captures.extend(found.get(group).map(|text| (tag, text.as_str().as_bytes())));
        }
        true
    }
}
