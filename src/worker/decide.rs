//! Decides a stream's next step.

use std::rc::Rc;

use super::admission::Admission;
use super::context::Context;
use super::metrics::{CloseCause, Event};
use super::proxy::CheckId;
use super::record::CacheStatus;
use super::responses::Responses;
use super::step::{Step, unavailable};
use super::stream::{Attempt, Open, Recheck, State, Stream, Wait};
use super::verdicts::{CheckResult, Verdicts};
use super::{recheck, session};
use crate::Millis;
use crate::cache::{CachedVerdict, Lookup};
use crate::http::headers::Edit;
use crate::http::refusal::{Reason, Refusal, Result};
use crate::model::Mode;
use crate::pipeline::key::KeyHasher;
use crate::pipeline::verdict::Verdict;
use crate::pipeline::{self, Forward, credentials};

const BODY_DEADLINE: Millis = 10_000;

pub struct Decider {
    pub keys: KeyHasher,
    pub verdicts: Verdicts,
    pub admission: Admission,
    pub responses: Responses,
}

pub enum StreamEvent {
    Headers {
        has_body: bool,
    },
    /// Envoy holds `size` bytes of the body: all so far, or in shadow mode the latest piece.
    Body {
        size: usize,
        end: bool,
    },
    CheckEnded(CheckId, Rc<CheckResult>),
    Response {
        headers: usize,
    },
    RecheckDue,
    Blocked,
    Deadline,
}

impl Decider {
    pub fn decide(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        event: StreamEvent,
    ) -> Result<Step> {
        use StreamEvent::*;
        match (event, &stream.state) {
            (Headers { has_body }, _) => self.on_headers(cx, stream, has_body),
            (Body { size, end }, State::CollectingBody { .. }) => {
                self.on_body(cx, stream, size, end)
            }
            (CheckEnded(check, result), _) => match stream.wait() {
                Some(wait) if wait.check == check => self.on_result(cx, stream, wait, &result),
                _ => Ok(Step::Wait),
            },
            (Response { headers }, _) => Ok(self.on_response(cx, stream, headers)),
            (Blocked, _) => Ok(Step::Close(CloseCause::Blocked)),
            (RecheckDue, _) => Ok(recheck::start(cx, &mut self.verdicts, stream)),
            // It has moved on since, to a state with a deadline of its own.
            (Deadline, _) if stream.deadline.is_some() => Ok(Step::Wait),
            (Deadline, State::CollectingBody { .. }) => {
                Err(Reason::BodyTimeout.because("The request's body did not arrive within 10 s."))
            }
            (Deadline, &State::Waiting { wait, .. }) => self.stop_waiting(cx, stream, wait),
            (Deadline, State::Open(open)) if cx.now >= open.due_at => {
                Ok(Step::Close(CloseCause::Unavailable))
            }
            // A body stays too, as it would take its unauthorized headers with it.
            _ => Ok(Step::Wait),
        }
    }

    fn on_headers(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        has_body: bool,
    ) -> Result<Step> {
        let Some(limit) =
            stream.plan.rule.forward_body.filter(|_| has_body && !stream.request.is_upgrade())
        else {
            return self.find_verdict(cx, stream, Attempt::first(&stream.plan, cx.now));
        };
        if stream.request.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large(limit));
        }
        let copied = if cx.config.mode == Mode::Shadow { limit } else { 0 };
        stream.reserve(cx.proxy, &self.admission.bytes, copied)?;
        let _place = stream.take(cx.proxy, &self.admission.collecting, 1)?;
        (stream.state, stream.deadline) =
            (State::CollectingBody { _place }, Some(cx.now + BODY_DEADLINE));
        Ok(Step::CollectBody)
    }

    fn on_body(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        size: usize,
        end: bool,
    ) -> Result<Step> {
        let limit = stream.plan.rule.forward_body.unwrap_or(0);
        if stream.body.len() + size > limit {
            return Err(too_large(limit));
        }
        // In shadow mode the body flows on, so each piece is copied as it passes.
        if cx.config.mode == Mode::Shadow && size > 0 {
            stream.body.extend(cx.proxy.request_body(stream.id, size));
        }
        if !end {
            return Ok(Step::CollectBody);
        }
        if cx.config.mode == Mode::Enforce {
            stream.body = cx.proxy.request_body(stream.id, limit);
        }
        stream.plan.keys = self.keys.with_body(stream.plan.keys, &stream.body);
        self.find_verdict(cx, stream, Attempt::first(&stream.plan, cx.now))
    }

    /// The check that the stream waited for has ended.
    fn on_result(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        wait: Wait,
        result: &CheckResult,
    ) -> Result<Step> {
        let cookies: &[_] = if wait.shared { &[] } else { &result.cookies };
        match (stream.is_open(), result.next_attempt(&stream.plan, wait, cx.now), &result.outcome) {
            (true, Some(attempt), _) => Ok(recheck::ask(cx, &mut self.verdicts, stream, attempt)),
            (true, None, outcome) => {
                session::adopt(cx, &self.keys, &self.admission.bytes, stream, cookies);
                Ok(recheck::conclude(cx, stream, outcome.as_ref().ok()))
            }
            (false, Some(attempt), _) => self.find_verdict(cx, stream, attempt),
            (false, None, Ok(verdict)) => {
                self.apply_with_cookies(cx, stream, verdict.clone(), cookies)
            }
            (false, None, Err(_)) => self.fall_back_to_stale(cx, stream).unwrap_or_else(|| {
                let relayed = result.retry_after.iter().map(|value| ("retry-after", value.clone()));
                Err(Refusal { relayed: relayed.collect(), ..unavailable() })
            }),
        }
    }

    fn on_response(&mut self, cx: &mut Context, stream: &mut Stream, headers: usize) -> Step {
        let State::Open(open) = &mut stream.state else { return Step::Wait };
        let find_out = || cx.proxy.unit_was_unreachable(stream.id);
        let unreachable =
            stream.record.target.is_some() && self.responses.is_unreachable(headers, find_out);
        // The unit may have moved.
        if unreachable
            && self.verdicts.cache.invalidate(cx.proxy, stream.plan.keys, open.verdict.checked_at)
        {
            cx.metrics.count(Event::Invalidation);
        }
        Step::Respond { edits: std::mem::take(&mut open.response_edits), unreachable }
    }

    fn find_verdict(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        attempt: Attempt,
    ) -> Result<Step> {
        let (lookup, snapshot) = self.verdicts.look_up(cx, &stream.plan);
        let is_stale = matches!(lookup, Lookup::Stale { .. });
        let (status, event) = match lookup {
            Lookup::Stale { allow, retry_at } if cx.now < retry_at => {
                return self.apply_stale(cx, stream, allow);
            }
            Lookup::Fresh(_) => (CacheStatus::Hit, Event::Hit),
            _ => (CacheStatus::Miss, Event::Miss),
        };
        if stream.record.cache.replace(status).is_none() {
            cx.metrics.count(event);
        }
        if let Lookup::Fresh(verdict) = lookup {
            return self.apply(cx, stream, verdict);
        }

        // A full worker says nothing of the service, so it is no ground for stale use. A caller who
        // was allowed before has room of their own instead.
        stream.known_as = snapshot.latest().map_or(stream.known_as, |entry| entry.verdict.kind);
        stream.reserve(cx.proxy, &self.admission.bytes, 0)?;
        let _place = stream.take(cx.proxy, &self.admission.waiters, 1)?;
        let checks = Some(&self.admission.checks);
        let Some(wait) = self.verdicts.ask(cx, stream, snapshot, attempt, checks)? else {
            return self.fall_back_to_stale(cx, stream).unwrap_or(Err(unavailable()));
        };
        if wait.shared {
            stream.record.cache = Some(CacheStatus::Shared);
        }
        // The service is still asked, and has time to answer if it is well again.
        let is_impatient = is_stale && self.verdicts.health.is_hanging(cx.now);
        stream.deadline = is_impatient.then_some(cx.now + stream.plan.policy.timeout / 4);
        stream.state = State::Waiting { wait, _place };
        Ok(Step::Wait)
    }

    /// The caller goes ahead on its stale allow, and so do its next requests until the check ends.
    fn stop_waiting(&self, cx: &mut Context, stream: &mut Stream, wait: Wait) -> Result<Step> {
        self.verdicts.cache.postpone(cx.proxy, stream.plan.keys, wait.attempt.times_out_at);
        self.fall_back_to_stale(cx, stream).unwrap_or(Ok(Step::Wait))
    }

    /// Looks again, since another worker may have had a denial in the meantime.
    fn fall_back_to_stale(&self, cx: &mut Context, stream: &mut Stream) -> Option<Result<Step>> {
        match self.verdicts.look_up(cx, &stream.plan).0 {
            Lookup::Fresh(verdict) => Some(self.apply(cx, stream, verdict)),
            Lookup::Stale { allow, .. } => Some(self.apply_stale(cx, stream, allow)),
            Lookup::Miss => None,
        }
    }

    fn apply_stale(
        &self,
        cx: &mut Context,
        stream: &mut Stream,
        allow: CachedVerdict,
    ) -> Result<Step> {
        cx.metrics.count(Event::StaleUse);
        stream.record.cache = Some(CacheStatus::Stale);
        self.apply(cx, stream, allow)
    }

    /// A renewed session reaches the client even if the filter then refuses the request.
    fn apply_with_cookies(
        &self,
        cx: &mut Context,
        stream: &mut Stream,
        verdict: CachedVerdict,
        cookies: &[Vec<u8>],
    ) -> Result<Step> {
        let relayed = session::for_client(cx, cookies);
        let step = self.apply(cx, stream, verdict);
        if let State::Open(open) = &mut stream.state {
            relayed
                .iter()
                .for_each(|(name, value)| open.response_edits.push(Edit::Add, name, value));
            session::adopt(cx, &self.keys, &self.admission.bytes, stream, cookies);
        }
        step.map_err(|refusal| Refusal { relayed, ..refusal })
    }

    fn apply(&self, cx: &mut Context, stream: &mut Stream, verdict: CachedVerdict) -> Result<Step> {
        let Some(Verdict::Allow(allow)) = verdict.encoded.decode() else {
            let input = stream.plan.check_input(cx.config, &stream.request);
            let subject = credentials::unverified_subject(&input, &input.check(&stream.body));
            stream.record.set_unverified_subject(&subject.unwrap_or_default());
            return Ok(Step::Deny(verdict.encoded));
        };
        stream.record.set_user(allow.user(&cx.config.access_control).unwrap_or_default());
        let (Stream { request, plan, .. }, roll) = (&*stream, cx.random.u32(..));
        let Forward { target, request_edits, response_edits } =
            pipeline::forward(cx.config, request, plan, &allow, roll, |_| {})?;
        stream.known_as = verdict.kind;
        let size = verdict.encoded.0.len() + response_edits.size();
        stream.reserve(cx.proxy, &self.admission.bytes, size)?;
        stream.record.target = target;

        // A stale allow is overdue already, and its check has just failed.
        let is_stale = stream.record.cache == Some(CacheStatus::Stale);
        let checked_at = if is_stale { cx.now } else { verdict.checked_at };
        let (recheck, due_at) = (Recheck::At(Millis::MAX), Millis::MAX);
        stream.state = State::Open(Open { verdict, response_edits, recheck, checked_at, due_at });
        recheck::schedule(stream, checked_at, cx.now);
        Ok(Step::Forward(request_edits))
    }
}

fn too_large(limit: usize) -> Refusal {
    Reason::BodyTooLarge.because(format!("The request's body is over {limit} bytes."))
}
