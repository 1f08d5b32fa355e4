//! The ways to match one value.

use memchr::memmem::Finder;
use regex_lite::Regex;

use crate::tags::TagId;

pub type Captures = Vec<(TagId, Vec<u8>)>;

pub enum Pattern {
    Exact(String),
    Prefix(String),
    /// A prefix of whole path segments, with no trailing slash.
    Segments(String),
    Contains(Box<Finder<'static>>),
    Template(Shape),
    Regex(WholeRegex),
}

/// A match template: `head`, then each hole with the text that follows it.
pub struct Shape {
    pub head: String,
    pub holes: Vec<Hole>,
    /// `/` in a path, `.` in a host.
    pub separator: u8,
    /// It ended in `/**`.
    pub and_below: bool,
}

pub struct Hole {
    pub tag: TagId,
    pub digits_only: bool,
    pub text: String,
    /// How much of `text` lies in the hole's own segment.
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
    pub fn matches(&self, value: &[u8], captures: &mut Captures) -> bool {
        match self {
            Self::Exact(text) => value == text.as_bytes(),
            Self::Prefix(text) => value.starts_with(text.as_bytes()),
            Self::Segments(text) => value.strip_prefix(text.as_bytes()).is_some_and(ends_segment),
            Self::Contains(finder) => finder.find(value).is_some(),
            Self::Template(shape) => shape.matches(value, captures),
            Self::Regex(regex) => regex.matches(value, captures),
        }
    }
}

fn ends_segment(rest: &[u8]) -> bool {
    matches!(rest.first(), None | Some(b'/'))
}

impl Shape {
    fn matches(&self, value: &[u8], captures: &mut Captures) -> bool {
        // Neighbouring rules mostly differ at the end, so comparing backwards fails soonest.
        let tail = self.holes.last().filter(|_| !self.and_below).map_or("", |hole| &hole.text);
        tail.bytes().rev().zip(value.iter().rev()).all(|(wanted, found)| wanted == *found)
            // A dry run first, so that a near miss allocates nothing.
            && self.walk(value, |_, _| ()).is_some()
            && self.walk(value, |tag, text| captures.push((tag, text.to_vec()))).is_some()
    }

    fn walk(&self, value: &[u8], mut capture: impl FnMut(TagId, &[u8])) -> Option<()> {
        let mut rest = value.strip_prefix(self.head.as_bytes())?;
        for hole in &self.holes {
            let segment = rest.iter().take_while(|byte| **byte != self.separator).count();
            let (taken, after) = rest.split_at_checked(segment.checked_sub(hole.suffix)?)?;
            if taken.is_empty() || (hole.digits_only && !taken.iter().all(u8::is_ascii_digit)) {
                return None;
            }
            rest = after.strip_prefix(hole.text.as_bytes())?;
            capture(hole.tag, taken);
        }
        (rest.is_empty() || (self.and_below && ends_segment(rest))).then_some(())
    }
}

impl WholeRegex {
    fn matches(&self, value: &[u8], captures: &mut Captures) -> bool {
        if !value.starts_with(self.head.as_bytes()) {
            return false;
        }
        // A lossy reading could give two values one tag.
        let Some(found) = str::from_utf8(value).ok().and_then(|text| self.regex.captures(text))
        else {
            return false;
        };
        for &(group, tag) in &self.groups {
            captures.extend(found.get(group).map(|text| (tag, text.as_str().into())));
        }
        true
    }
}
