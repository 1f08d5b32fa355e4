//! Tags: the named values of a request that keys, destinations and templates use.

use crate::config::Config;
use crate::refusal::{Reason, Refusal};
use crate::request::Request;
use crate::rule::Rule;
use crate::rule::pattern::Captures;
use crate::verdict::Allow;

/// A place in `Config::tag_names`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TagId(pub usize);

pub enum Source {
    Query(String),
    Header(String),
    /// A place in `Config::answer_headers`.
    Answer(usize),
}

/// No value is empty or holds a control character, so any of them can go into a header.
pub struct Tags(Vec<(TagId, Vec<u8>)>);

impl Tags {
    pub fn read(
        config: &Config,
        rule: &Rule,
        request: &Request,
        captures: Captures,
    ) -> Result<Self, Refusal> {
        let mut tags = Self(Vec::with_capacity(captures.len() + rule.sources.len()));
        for (tag, value) in captures {
            tags.insert(config, tag, value)?;
        }
        for (tag, source) in &rule.sources {
            let value = match source {
                Source::Query(name) => request.query.value(name)?.map(Vec::from),
                Source::Header(name) => request.header(name)?.map(Vec::from),
                Source::Answer(_) => None,
            };
            tags.insert(config, *tag, value.unwrap_or_default())?;
        }
        Ok(tags)
    }

    pub fn add_answer(
        &mut self,
        config: &Config,
        rule: &Rule,
        allow: &Allow,
    ) -> Result<(), Refusal> {
        for (tag, source) in &rule.sources {
            if let Source::Answer(index) = source
                && let Some(value) = allow.tags.get(*index)
            {
                self.insert(config, *tag, value.to_vec())?;
            }
        }
        Ok(())
    }

    pub fn get(&self, tag: TagId) -> Option<&[u8]> {
        self.0.iter().find(|(id, _)| *id == tag).map(|(_, value)| value.as_slice())
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|(_, value)| value.len()).sum()
    }

    fn insert(&mut self, config: &Config, tag: TagId, value: Vec<u8>) -> Result<(), Refusal> {
        let name = || config.tag_name(tag);
        if value.iter().any(u8::is_ascii_control) {
            let sentence = format!("The tag {} holds a control character.", name());
            return Err(Reason::AmbiguousRequest.because(sentence));
        }
        match self.get(tag) {
            _ if value.is_empty() => {}
            None => self.0.push((tag, value)),
            Some(known) if known == value => {}
            Some(_) => return Err(Refusal::conflict("tag", name())),
        }
        Ok(())
    }
}
