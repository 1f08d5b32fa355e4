//! A request that a worker holds, and the states that it goes through.

use std::cell::OnceCell;
use std::net::SocketAddr;
use std::rc::Rc;

use super::admission::{Caller, Permit, Pool};
use super::proxy::{CheckId, Proxy, StreamId};
use super::record::Record;
use crate::Millis;
use crate::cache::CachedVerdict;
use crate::http::headers::Edits;
use crate::http::refusal::Result;
use crate::http::request::Request;
use crate::pipeline::Plan;
use crate::pipeline::verdict::VerdictKind;

pub struct Stream {
    pub id: StreamId,
    /// As the client sent it, for a recheck to ask the same.
    pub request: Request,
    /// Only where the rule forwards it.
    pub body: Vec<u8>,
    pub plan: Plan,
    pub record: Record,
    pub state: State,
    /// When its state runs out of time.
    pub deadline: Option<Millis>,
    /// What the service last said of such a request, which tells whose room it takes up.
    pub known_as: VerdictKind,
    pub began_at: Millis,
    /// The digest of the last block list that it was held against.
    pub screened_by: Option<u64>,
    address: OnceCell<Option<SocketAddr>>,
    memory: Option<Permit>,
    pub renewed_cookies: Option<Permit>,
}

pub enum State {
    /// Only while the worker decides what it will be.
    Undecided,
    CollectingBody {
        _place: Permit,
    },
    Waiting {
        wait: Wait,
        _place: Permit,
    },
    Open(Open),
}

/// A stream's part in a check that is under way.
#[derive(Clone, Copy)]
pub struct Wait {
    pub check: CheckId,
    /// Another stream started it.
    pub shared: bool,
    pub attempt: Attempt,
}

/// How a stream asks.
#[derive(Clone, Copy)]
pub struct Attempt {
    pub sharing: Sharing,
    pub times_out_at: Millis,
    /// The connection to the service has already failed once.
    pub is_retry: bool,
}

/// Which other requests may have a part in a check.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    /// Those that its allow would serve.
    SameKey,
    SameCheck,
    Alone,
}

impl Attempt {
    pub fn first(plan: &Plan, now: Millis) -> Self {
        Self { sharing: Sharing::SameKey, times_out_at: now + plan.policy.timeout, is_retry: false }
    }
}

pub struct Open {
    /// The allow that it was opened under.
    pub verdict: CachedVerdict,
    pub response_edits: Edits,
    pub recheck: Recheck,
    /// When the check was sent that last confirmed it.
    pub checked_at: Millis,
    /// When that becomes too old.
    pub due_at: Millis,
}

pub enum Recheck {
    At(Millis),
    /// It has a `wait` once it has a check.
    UnderWay {
        wait: Option<Wait>,
        place: Rc<Permit>,
    },
}

impl Stream {
    pub fn new(
        id: StreamId,
        request: Request,
        plan: Plan,
        record: Record,
        now: Millis,
    ) -> Box<Self> {
        let (body, deadline, address, memory) = Default::default();
        let (state, known_as) = (State::Undecided, VerdictKind::Denial);
        Box::new(Self {
            id,
            request,
            body,
            plan,
            record,
            state,
            deadline,
            known_as,
            began_at: now,
            screened_by: None,
            address,
            memory,
            renewed_cookies: None,
        })
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }

    /// Its part in the check that it waits for, if it waits.
    pub fn wait(&self) -> Option<Wait> {
        match &self.state {
            State::Waiting { wait, .. } => Some(*wait),
            State::Open(Open { recheck: Recheck::UnderWay { wait, .. }, .. }) => *wait,
            _ => None,
        }
    }

    pub fn recheck_place(&self) -> Option<Rc<Permit>> {
        match &self.state {
            State::Open(Open { recheck: Recheck::UnderWay { place, .. }, .. }) => {
                Some(Rc::clone(place))
            }
            _ => None,
        }
    }

    /// Takes a permit in the name of the stream's caller.
    pub fn take(&self, proxy: &mut dyn Proxy, pool: &Pool, amount: usize) -> Result<Permit> {
        pool.take(amount, || match self.known_as {
            VerdictKind::Allow(user) => Caller::User(user),
            _ => Caller::Anonymous(*self.address.get_or_init(|| proxy.client_address(self.id))),
        })
    }

    /// Leaves its state, and takes a permit for the memory that it holds and for `more`.
    pub fn reserve(&mut self, proxy: &mut dyn Proxy, bytes: &Pool, more: usize) -> Result<()> {
        (self.state, self.deadline, self.memory) = (State::Undecided, None, None);
        let held = self.request.size() + self.body.len() + self.plan.tags.size();
        self.memory = Some(self.take(proxy, bytes, size_of::<Self>() + held + more)?);
        Ok(())
    }
}
