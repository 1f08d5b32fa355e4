//! Carries `block` to the streams that are open under earlier configurations of the plugin.
//!
//! A configuration with `block` publishes its list in shared data as it loads, and again while it
//! serves requests. Every configuration holds the streams that began before then against that list.
//! A list is never withdrawn, as Envoy may go back to an earlier configuration without loading it
//! again. It just stops being published, and so reaches no newer stream.

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;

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

/// What stands before the list in shared data.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Publication {
    at: Millis,
    /// Of the configuration that published it.
    loaded_at: Millis,
    /// Of the list, so that one which has been read before need not be read again.
    digest: u64,
}

pub struct Blocks {
    /// This configuration's list, encoded, if it has one to publish.
    own: Option<(Publication, Vec<u8>)>,
    /// It goes on publishing until then.
    in_use_until: Millis,
    /// The last list that was read.
    list: BlockList,
    published: Option<Publication>,
    next_read: Millis,
}

impl Blocks {
    pub fn new(proxy: &mut dyn Proxy, config: &Config) -> Self {
        let now = proxy.now();
        let own = (config.mode == Mode::Enforce && !config.block.is_empty()).then(|| {
            let list = postcard::to_extend(&config.block, Vec::new()).unwrap_or_default();
            (Publication { at: now, loaded_at: now, digest: SipHasher13::new().hash(&list) }, list)
        });
        let (list, published, next_read) = Default::default();
        let blocks = Self { own, in_use_until: now + HANDOVER, list, published, next_read };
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
        if let Ok((new, list)) =
            postcard::take_from_bytes::<Publication>(&proxy.read_plugin_data(NAME))
            && self.published.replace(new).is_none_or(|old| old.digest != new.digest)
        {
            self.list = postcard::from_bytes(list).unwrap_or_default();
        }
        let Some((own, _)) = self.own.as_ref().filter(|_| now < self.in_use_until) else { return };
        let is_due = |last: Publication| {
            // A draining configuration gives way to a later one that is in use.
            let gives_way = last.loaded_at > own.loaded_at && last.digest != own.digest;
            now >= last.at + if gives_way { 2 * PUBLISH_EVERY } else { PUBLISH_EVERY }
        };
        if self.published.is_none_or(is_due) {
            self.publish(proxy, now);
        }
    }

    /// Whether the stream is open and newly found to be blocked.
    pub fn screen(&self, config: &Config, stream: &mut Stream) -> bool {
        let (State::Open(open), Some(published)) = (&stream.state, self.published) else {
            return false;
        };
        if stream.screened_by == Some(published.digest) || published.at < stream.began_at {
            return false;
        }
        stream.screened_by = Some(published.digest);
        let names = &config.access_control.identity_headers;
        let is_blocked = |verdict| matches!(verdict, Verdict::Allow(allow) if self.list.has_identity(names, &allow.identity));
        stream.record.target.as_ref().is_some_and(|target| self.list.has_target(target))
            || open.verdict.encoded.decode().is_some_and(is_blocked)
    }

    fn publish(&self, proxy: &mut dyn Proxy, now: Millis) {
        if let Some((own, list)) = &self.own {
            let head = postcard::to_extend(&Publication { at: now, ..*own }, Vec::new());
            proxy.write_plugin_data(NAME, &[&head.unwrap_or_default()[..], list].concat());
        }
    }
}
