//! Carries `block` to the streams that are open under earlier configurations of the plugin.
//!
//! A configuration with `block` publishes its list in shared data as it loads, and again while it
//! serves requests. Every configuration holds the streams that began before then against that list.
//! A list is never withdrawn, as Envoy may go back to an earlier configuration without loading it
//! again. It just stops being published, and so reaches no newer stream.

use super::proxy::Proxy;
use super::stream::{State, Stream};
use crate::Millis;
use crate::model::block::BlockList;
use crate::model::{Config, Mode};
use crate::pipeline::verdict::Verdict;

/// The number is the format's, which other releases must be able to read.
const NAME: &str = "block-1";
const READ_EVERY: Millis = 200;
/// Longer, so that every worker reads a list before another takes its place.
const PUBLISH_EVERY: Millis = 500;
/// The earlier configuration goes on taking requests for a moment after this one loads.
const HANDOVER: Millis = 5000;

pub struct Blocks {
    /// The last that was read, and when it was published.
    list: BlockList,
    published_at: Option<Millis>,
    next_read: Millis,
    /// It goes on publishing until then.
    in_use_until: Millis,
}

impl Blocks {
    pub fn new(proxy: &mut dyn Proxy, config: &Config) -> Self {
        let now = proxy.now();
        publish(proxy, config, now);
        Self {
            list: BlockList::default(),
            published_at: None,
            next_read: 0,
            in_use_until: now + HANDOVER,
        }
    }

    pub fn note_request(&mut self, now: Millis) {
        self.in_use_until = self.in_use_until.max(now + PUBLISH_EVERY + READ_EVERY);
    }

    pub fn exchange(&mut self, proxy: &mut dyn Proxy, config: &Config, now: Millis) {
        if now < self.next_read {
            return;
        }
        self.next_read = now + READ_EVERY;
        let bytes = proxy.read_plugin_data(NAME);
        if let Ok((at, list)) = postcard::take_from_bytes::<Millis>(&bytes)
            && Some(at) != self.published_at
        {
            (self.published_at, self.list) =
                (Some(at), postcard::from_bytes(list).unwrap_or_default());
        }
        if now < self.in_use_until && self.published_at.is_none_or(|at| now >= at + PUBLISH_EVERY) {
            publish(proxy, config, now);
        }
    }

    /// Whether the stream is open and newly found to be blocked.
    pub fn screen(&self, config: &Config, stream: &mut Stream) -> bool {
        let (Some(at), State::Open(open)) = (self.published_at, &stream.state) else {
            return false;
        };
        if at < stream.screened_until {
            return false;
        }
        stream.screened_until = at + 1;
        let names = &config.access_control.identity_headers;
        stream.record.target.as_ref().is_some_and(|target| self.list.has_target(target))
            || matches!(open.verdict.encoded.decode(), Some(Verdict::Allow(allow)) if self.list.has_identity(names, &allow.identity))
    }
}

fn publish(proxy: &mut dyn Proxy, config: &Config, now: Millis) {
    if config.mode == Mode::Enforce && !config.block.is_empty() {
        let bytes = postcard::to_extend(&(now, &config.block), Vec::new()).unwrap_or_default();
        proxy.write_plugin_data(NAME, &bytes);
    }
}
