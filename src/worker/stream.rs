//! The streams that a worker holds. One that has had its answer is no longer among them, and
//! whoever acts on a stream takes it out first: that is why each gets exactly one outcome.

use hashbrown::HashMap;

use super::host::StreamId;
use crate::Millis;
use crate::cache::Dated;
use crate::headers::Headers;
use crate::way::Plan;

/// A quarter of what Envoy lets a module have.
pub const MAX_HELD_BYTES: usize = 256 << 20;
pub const MAX_WAITERS: usize = 8192;
/// Apart from the waiters, so that slow senders can only crowd each other out.
pub const MAX_COLLECTING: usize = 4096;

pub struct Stream {
    pub id: StreamId,
    /// As the client sent them, for a recheck to ask the same question.
    pub headers: Headers,
    /// Only where the rule forwards it.
    pub body: Vec<u8>,
    pub plan: Plan,
    pub source: Option<Source>,
    /// It has been given a key that nothing shares.
    pub alone: bool,
    pub state: State,
}

/// Where a request's verdict came from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Hit,
    Miss,
    /// A check that another request had started.
    Shared,
    Stale,
}

pub enum State {
    /// The deadline is `None` once it has passed.
    Collecting {
        deadline: Option<Millis>,
    },
    /// For a check.
    Waiting,
    Open(Open),
}

pub struct Open {
    /// The allow that it was opened under.
    pub verdict: Dated,
    /// `None` while a recheck is under way.
    pub recheck_at: Option<Millis>,
    pub failing_since: Option<Millis>,
    /// For the access log.
    pub target: String,
}

#[derive(Default)]
pub struct Streams {
    all: HashMap<StreamId, Box<Stream>>,
    bytes: usize,
    collecting: usize,
    waiting: usize,
    open: usize,
}

impl Source {
    pub fn code(self) -> &'static str {
        match self {
            Self::Hit => "hit",
            Self::Miss => "miss",
            Self::Shared => "shared",
            Self::Stale => "stale",
        }
    }
}

impl Stream {
    fn size(&self) -> usize {
        let verdict = match &self.state {
            State::Open(open) => open.verdict.packed.0.len() + open.target.len(),
            _ => 0,
        };
        size_of::<Self>() + self.headers.size() + self.body.len() + self.plan.tags.size() + verdict
    }

    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open(_))
    }
}

impl Streams {
    pub fn keep(&mut self, stream: Box<Stream>) {
        self.bytes += stream.size();
        *self.count(&stream.state) += 1;
        self.all.insert(stream.id, stream);
    }

    pub fn take(&mut self, id: StreamId) -> Option<Box<Stream>> {
        let stream = self.all.remove(&id)?;
        self.bytes -= stream.size();
        *self.count(&stream.state) -= 1;
        Some(stream)
    }

    pub fn get(&self, id: StreamId) -> Option<&Stream> {
        self.all.get(&id).map(Box::as_ref)
    }

    /// For timers to change; what a stream holds, and the kind of its state, must stay.
    pub fn states(&mut self) -> impl Iterator<Item = (StreamId, &mut State)> {
        self.all.iter_mut().map(|(id, stream)| (*id, &mut stream.state))
    }

    pub fn has_room_for(&self, stream: &Stream) -> bool {
        self.bytes + stream.size() <= MAX_HELD_BYTES
    }

    pub fn can_take_a_waiter(&self) -> bool {
        self.waiting < MAX_WAITERS
    }

    pub fn can_collect(&self) -> bool {
        self.collecting < MAX_COLLECTING
    }

    pub fn open_count(&self) -> usize {
        self.open
    }

    fn count(&mut self, state: &State) -> &mut usize {
        match state {
            State::Collecting { .. } => &mut self.collecting,
            State::Waiting => &mut self.waiting,
            State::Open(_) => &mut self.open,
        }
    }
}
