//! Request bodies: collected where the check needs them, and otherwise held until the verdict.

use super::admit::overloaded;
use super::host::{Host, StreamId};
use super::stream::{State, Stream};
use super::{Flow, Job, Worker};
use crate::Millis;
use crate::refusal::{Reason, Refusal};
use crate::request::Request;

const BODY_DEADLINE: Millis = 10_000;

impl Worker {
    /// Refuses at once a body that is declared too large.
    pub(super) fn needs_body(&self, rule: usize, request: &Request) -> Result<bool, Refusal> {
        let Some(limit) = self.body_limit(rule).filter(|_| !request.is_upgrade()) else {
            return Ok(false);
        };
        match request.content_length() {
            Some(length) if length > limit as u64 => Err(too_large(limit)),
            _ => Ok(true),
        }
    }

    pub(super) fn collect(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
    ) -> Flow {
        if !self.streams.has_room_for(&stream) || !self.streams.can_collect() {
            return self.refuse(host, now, stream.label(), &overloaded());
        }
        stream.state = State::Collecting { deadline: Some(now + BODY_DEADLINE) };
        self.streams.keep(stream);
        Flow::Collect
    }

    /// Whether the stream's body, or its WebSocket frames, may pass with no more thought.
    pub fn is_open(&self, id: StreamId) -> bool {
        self.streams.get(id).is_some_and(Stream::is_open)
    }

    /// More of the body has come, `size` bytes in all. Trailers end it too.
    pub fn on_body(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        id: StreamId,
        size: usize,
        end: bool,
    ) -> Flow {
        let limit = match self.streams.get(id).map(|stream| (&stream.state, stream.plan.rule)) {
            Some((State::Open(_), _)) => return Flow::Continue,
            Some((State::Collecting { deadline: Some(_) }, rule)) => {
                self.body_limit(rule).unwrap_or(0)
            }
            // Letting a body on would take its unauthorized headers with it.
            Some(_) | None => return Flow::Hold,
        };
        let Some(mut stream) = (end || size > limit).then(|| self.streams.take(id)).flatten()
        else {
            return Flow::Collect;
        };
        if size > limit {
            return self.refuse(host, now, stream.label(), &too_large(limit));
        }
        stream.body = host.request_body(id, limit);
        stream.plan.key = self.keys.extend(stream.plan.key, &stream.body);
        stream.state = State::Waiting;
        self.find_verdict(host, now, stream)
    }

    pub(super) fn queue_late_bodies(&mut self, now: Millis) {
        for (id, state) in self.streams.states() {
            if let State::Collecting { deadline } = state
                && deadline.take_if(|deadline| now >= *deadline).is_some()
            {
                self.jobs.push_back((id, Job::GiveUpOnBody));
            }
        }
    }

    pub(super) fn give_up_on_body(&mut self, host: &mut impl Host, now: Millis, stream: &Stream) {
        let refusal = Reason::BodyTimeout.because("The request's body did not arrive within 10 s.");
        self.refuse(host, now, stream.label(), &refusal);
    }

    fn body_limit(&self, rule: usize) -> Option<usize> {
        self.config.rules.get(rule)?.forward_body
    }
}

fn too_large(limit: usize) -> Refusal {
    Reason::BodyTooLarge.because(format!("The request's body is over {limit} bytes."))
}
