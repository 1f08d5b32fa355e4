//! Decides a stream's next step.

use std::rc::Rc;

use super::admission::Admission;
use super::context::Context;
use super::metrics::Event;
use super::proxy::CheckId;
use super::recheck;
use super::step::{Step, unavailable};
use super::stream::{CacheStatus, Open, Recheck, State, Stream, Wait};
use super::verdicts::{CheckResult, Sharing, Verdicts};
use crate::Millis;
use crate::cache::{CachedVerdict, Lookup};
use crate::http::refusal::{Reason, Refusal, Result};
use crate::pipeline::key::KeyHasher;
use crate::pipeline::verdict::Verdict;
use crate::pipeline::{self, Forward};

const BODY_DEADLINE: Millis = 10_000;

pub struct Decider {
    pub keys: KeyHasher,
    pub verdicts: Verdicts,
    pub admission: Admission,
}

pub enum StreamEvent {
    Headers {
        has_body: bool,
    },
    /// `size` bytes of the body have come so far.
    Body {
        size: usize,
        end: bool,
    },
    CheckEnded(CheckId, Rc<CheckResult>),
    RecheckDue,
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
        let is_collecting = matches!(stream.state, State::CollectingBody { .. });
        match (event, stream.wait()) {
            (Headers { has_body }, _) => self.on_headers(cx, stream, has_body),
            (Body { size, end }, _) if is_collecting => self.on_body(cx, stream, size, end),
            (Deadline, _) if is_collecting => {
                Err(Reason::BodyTimeout.because("The request's body did not arrive within 10 s."))
            }
            (CheckEnded(check, result), Some(wait)) if wait.check == check => {
                self.on_result(cx, stream, wait, &result)
            }
            (RecheckDue, _) => Ok(recheck::start(cx, &mut self.verdicts, stream, Sharing::ByKey)),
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
        let limit =
            stream.plan.rule.forward_body.filter(|_| has_body && !stream.request.is_upgrade());
        let Some(limit) = limit else { return self.find_verdict(cx, stream, Sharing::ByKey) };
        if stream.request.content_length().is_some_and(|length| length > limit as u64) {
            return Err(too_large(limit));
        }
        stream.reserve(&self.admission.bytes, 0)?;
        stream.state = State::CollectingBody { _place: self.admission.collecting.take(1)? };
        stream.deadline = Some(cx.now + BODY_DEADLINE);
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
        if size > limit || !end {
            return if size > limit { Err(too_large(limit)) } else { Ok(Step::CollectBody) };
        }
        stream.body = cx.proxy.request_body(stream.id, limit);
        stream.plan.key = self.keys.extend(stream.plan.key, &stream.body);
        self.find_verdict(cx, stream, Sharing::ByKey)
    }

    /// The check that the stream waited for has ended.
    fn on_result(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        wait: Wait,
        result: &CheckResult,
    ) -> Result<Step> {
        let ask_again = wait.shared
            && result.as_ref().is_some_and(|verdict| verdict.encoded.is_malformed_request());
        match (stream.is_open(), ask_again, result) {
            (true, true, _) => Ok(recheck::start(cx, &mut self.verdicts, stream, Sharing::Alone)),
            (true, false, _) => Ok(recheck::conclude(cx, stream, result.as_ref())),
            (false, true, _) => self.find_verdict(cx, stream, Sharing::Alone),
            (false, false, Some(verdict)) => self.apply(cx, stream, verdict.clone()),
            (false, false, None) => self.fall_back_to_stale(cx, stream),
        }
    }

    fn find_verdict(
        &mut self,
        cx: &mut Context,
        stream: &mut Stream,
        sharing: Sharing,
    ) -> Result<Step> {
        let (lookup, snapshot) = self.verdicts.look_up(cx, &stream.plan);
        let checks = Some(&self.admission.checks);
        match lookup {
            Lookup::Fresh(verdict) => {
                cx.metrics.count(Event::Hit);
                stream.record.cache = Some(CacheStatus::Hit);
                return self.apply(cx, stream, verdict);
            }
            Lookup::Stale { allow, retry_at } if cx.now < retry_at => {
                return self.apply_stale(cx, stream, allow);
            }
            Lookup::Stale { allow, .. } if self.verdicts.health.is_hanging(cx.now) => {
                // The caller goes ahead, and the check finds out for the next one.
                self.verdicts.cache.postpone(
                    cx.proxy,
                    stream.plan.key,
                    cx.now + stream.plan.policy.timeout,
                );
                let _ = self.verdicts.ask(cx, stream, snapshot, sharing, checks);
                return self.apply_stale(cx, stream, allow);
            }
            Lookup::Stale { .. } | Lookup::Miss => {}
        }

        cx.metrics.count(Event::Miss);
        stream.record.cache = Some(CacheStatus::Miss);
        // A full worker says nothing of the service, so it is no ground for stale use.
        stream.reserve(&self.admission.bytes, 0)?;
        let _place = self.admission.waiters.take(1)?;
        let Some(wait) = self.verdicts.ask(cx, stream, snapshot, sharing, checks)? else {
            return self.fall_back_to_stale(cx, stream);
        };
        stream.record.cache =
            Some(if wait.shared { CacheStatus::Shared } else { CacheStatus::Miss });
        stream.state = State::Waiting { wait, _place };
        Ok(Step::Wait)
    }

    /// Looks again, since another worker may have had a deny in the meantime.
    fn fall_back_to_stale(&self, cx: &mut Context, stream: &mut Stream) -> Result<Step> {
        match self.verdicts.look_up(cx, &stream.plan).0 {
            Lookup::Fresh(verdict) => self.apply(cx, stream, verdict),
            Lookup::Stale { allow, .. } => self.apply_stale(cx, stream, allow),
            Lookup::Miss => Err(unavailable()),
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

    fn apply(&self, cx: &mut Context, stream: &mut Stream, verdict: CachedVerdict) -> Result<Step> {
        let Some(Verdict::Allow(allow)) = verdict.encoded.decode() else {
            return Ok(Step::Deny(verdict.encoded));
        };
        let Forward { target, request_edits, response_edits } = pipeline::forward(
            cx.config,
            &stream.request,
            &stream.plan,
            &allow,
            cx.random.u32(..),
            |_| {},
        )?;
        stream.reserve(
            &self.admission.bytes,
            verdict.encoded.0.len() + target.len() + response_edits.size(),
        )?;
        stream.record.target = Some(target);
        let recheck = Recheck::At(recheck::next_after(&stream.plan, cx.now));
        stream.state = State::Open(Open { verdict, response_edits, recheck, failing_since: None });
        Ok(Step::Forward(request_edits))
    }
}

fn too_large(limit: usize) -> Refusal {
    Reason::BodyTooLarge.because(format!("The request's body is over {limit} bytes."))
}
