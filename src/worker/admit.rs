//! Takes a new request as far as its verdict.

use super::asking::{Asked, NotAsked};
use super::host::{Host, StreamId};
use super::metrics::Event;
use super::stream::{Source, State, Stream};
use super::{Flow, Worker};
use crate::cache::{Dated, Lookup};
use crate::headers::Headers;
use crate::refusal::{Reason, Refusal};
use crate::request::Request;
use crate::verdict::Failure;
use crate::{Millis, way};

impl Worker {
    pub fn on_request(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        id: StreamId,
        headers: Headers,
        has_body: bool,
    ) -> Flow {
        let planned = Request::read(&headers).map_err(|no| (None, no)).and_then(|request| {
            let plan = way::plan(&self.config, &self.keys, &request, || host.route_policy(id))?;
            let collect = has_body
                && self.needs_body(plan.rule, &request).map_err(|no| (Some(plan.rule), no))?;
            Ok((plan, collect))
        });
        let (plan, collect) = match planned {
            Ok(planned) => planned,
            Err((rule, refusal)) => return self.refuse(host, now, (id, rule, None), &refusal),
        };
        let (body, state) = (Vec::new(), State::Waiting);
        let stream =
            Box::new(Stream { id, headers, body, plan, source: None, alone: false, state });
        if collect { self.collect(host, now, stream) } else { self.find_verdict(host, now, stream) }
    }

    pub(super) fn find_verdict(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
    ) -> Flow {
        if !self.streams.has_room_for(&stream) {
            return self.refuse(host, now, stream.label(), &overloaded());
        }
        let (key, policy) = (stream.plan.key, stream.plan.policy);
        let seen = self.cache.read(host, key);
        match self.cache.look_up(host, &seen, &policy, now) {
            Lookup::Fresh(verdict) => {
                self.metrics.count(Event::Hit);
                stream.source = Some(Source::Hit);
                return self.conclude(host, now, stream, verdict);
            }
            Lookup::Stale { allow, retry_at } if now < retry_at => {
                return self.conclude_stale(host, now, stream, allow);
            }
            Lookup::Stale { allow, .. } if self.health.is_hanging(now) => {
                // The caller goes ahead, and the check finds out for the next one.
                self.cache.postpone(host, key, now + policy.timeout);
                let _ = self.ask(host, now, &stream, seen);
                return self.conclude_stale(host, now, stream, allow);
            }
            Lookup::Stale { .. } | Lookup::Miss => {}
        }

        self.metrics.count(Event::Miss);
        stream.source = Some(Source::Miss);
        let can_wait = self.streams.can_take_a_waiter();
        match if can_wait { self.ask(host, now, &stream, seen) } else { Err(NotAsked::Overloaded) }
        {
            Ok(Asked { check, shared }) => {
                stream.source = Some(if shared { Source::Shared } else { Source::Miss });
                self.checks.join(check, stream.id);
                self.streams.keep(stream);
                Flow::Hold
            }
            Err(NotAsked::Failed) => self.do_without(host, now, stream),
            // A full worker says nothing of the service, so it is no ground for stale use.
            Err(NotAsked::Overloaded) => self.refuse(host, now, stream.label(), &overloaded()),
        }
    }

    /// The check that a stream waited for has ended.
    pub(super) fn deliver(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
        result: &Result<Dated, Failure>,
    ) {
        let (id, is_open, verdict) = (stream.id, stream.is_open(), result.as_ref().ok());
        let maybe_anothers = !stream.alone && (is_open || stream.source == Some(Source::Shared));
        let ask_again =
            maybe_anothers && verdict.is_some_and(|verdict| verdict.packed.blames_the_form());
        if ask_again {
            stream.alone = true;
            stream.plan.key =
                self.keys.extend(stream.plan.key, &self.random.u128(..).to_le_bytes());
        }
        let flow = match verdict {
            _ if ask_again && is_open => return self.recheck(host, now, stream),
            _ if is_open => return self.conclude_recheck(host, now, stream, verdict),
            _ if ask_again => self.find_verdict(host, now, stream),
            Some(verdict) => self.conclude(host, now, stream, verdict.clone()),
            None => self.do_without(host, now, stream),
        };
        if flow == Flow::Continue {
            host.resume(id);
        }
    }

    /// Looks again, since another worker may have had a deny in the meantime.
    fn do_without(&mut self, host: &mut impl Host, now: Millis, stream: Box<Stream>) -> Flow {
        let seen = self.cache.read(host, stream.plan.key);
        match self.cache.look_up(host, &seen, &stream.plan.policy, now) {
            Lookup::Fresh(verdict) => self.conclude(host, now, stream, verdict),
            Lookup::Stale { allow, .. } => self.conclude_stale(host, now, stream, allow),
            Lookup::Miss => self.refuse(host, now, stream.label(), &unavailable()),
        }
    }

    fn conclude_stale(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        mut stream: Box<Stream>,
        allow: Dated,
    ) -> Flow {
        self.metrics.count(Event::StaleUse);
        stream.source = Some(Source::Stale);
        self.conclude(host, now, stream, allow)
    }
}

pub fn overloaded() -> Refusal {
    Reason::Overloaded.because("The gateway holds too many requests. Try again shortly.")
}

pub fn unavailable() -> Refusal {
    Reason::AccessControlUnavailable
        .because("The access-control service gave no verdict. Try again shortly.")
}
