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
    /// This configuration's list, encoded, if it has one to publish.
    own: Option<Vec<u8>>,
    loaded_at: Millis,
    /// It goes on publishing until then.
    in_use_until: Millis,
    /// The last list that was read, and the last time that it was published.
    list: BlockList,
    encoded: Vec<u8>,
    published_at: Option<Millis>,
    /// Counts the different lists that have been read, so that a stream is held against each once.
    generation: u32,
    next_read: Millis,
}

impl Blocks {
    pub fn new(proxy: &mut dyn Proxy, config: &Config) -> Self {
        let applies = config.mode == Mode::Enforce && !config.block.is_empty();
        let own =
            applies.then(|| postcard::to_extend(&config.block, Vec::new()).unwrap_or_default());
        let (now, (list, encoded, published_at, generation, next_read)) =
            (proxy.now(), Default::default());
        let blocks = Self {
            own,
            loaded_at: now,
            in_use_until: now + HANDOVER,
            list,
            encoded,
            published_at,
            generation,
            next_read,
        };
        blocks.publish(proxy, now);
        blocks
    }

    pub fn note_request(&mut self, now: Millis) {
        self.in_use_until = self.in_use_until.max(now + 2 * PUBLISH_EVERY + READ_EVERY);
    }

    pub fn exchange(&mut self, proxy: &mut dyn Proxy, now: Millis) {
        if now < self.next_read {
            return;
        }
        self.next_read = now + READ_EVERY;
        let mut pause = PUBLISH_EVERY;
        if let Ok(((at, loaded_at), encoded)) =
            postcard::take_from_bytes::<(Millis, Millis)>(&proxy.read_plugin_data(NAME))
        {
            self.published_at = Some(at);
            // A draining configuration gives way to a later one that is in use.
            if loaded_at > self.loaded_at && self.own.as_deref() != Some(encoded) {
                pause *= 2;
            }

            if encoded != self.encoded {
                self.list = postcard::from_bytes(encoded).unwrap_or_default();
                (self.encoded, self.generation) = (encoded.into(), self.generation.wrapping_add(1));
            }
        }
        if now < self.in_use_until && self.published_at.is_none_or(|at| now >= at + pause) {
            self.publish(proxy, now);
        }
    }

    /// Whether the stream is open and newly found to be blocked.
    pub fn screen(&self, config: &Config, stream: &mut Stream) -> bool {
        let State::Open(open) = &stream.state else { return false };
        if stream.screened_in == self.generation || self.published_at < Some(stream.began_at) {
            return false;
        }
        stream.screened_in = self.generation;
        let names = &config.access_control.identity_headers;
        let is_blocked = |verdict| matches!(verdict, Verdict::Allow(allow) if self.list.has_identity(names, &allow.identity));
        stream.record.target.as_ref().is_some_and(|target| self.list.has_target(target))
            || open.verdict.encoded.decode().is_some_and(is_blocked)
    }

    fn publish(&self, proxy: &mut dyn Proxy, now: Millis) {
        if let Some(own) = &self.own {
            let times = postcard::to_extend(&(now, self.loaded_at), Vec::new()).unwrap_or_default();
            proxy.write_plugin_data(NAME, &[&times[..], own].concat());
        }
    }
}
