//! The checks in flight, and who waits for each.

use std::rc::Rc;

use hashbrown::HashMap;

use super::admission::Permit;
use super::proxy::{CheckId, StreamId};
use crate::Millis;
use crate::cache::SlotSnapshot;
use crate::model::policy::Policy;
use crate::model::rule::Rule;
use crate::pipeline::credentials::Credentials;
use crate::pipeline::key::Key;

pub struct InFlight {
    /// What other requests must have in common with it to share it. The timeout is a part, so that
    /// no request waits longer than its own policy says.
    pub shared_by: Option<(Key, Millis)>,
    pub snapshot: SlotSnapshot,
    pub rule: Rc<Rule>,
    pub policy: Policy,
    /// The permit of the open stream that started it, which stays taken if that stream ends.
    pub recheck: Option<Rc<Permit>>,
    pub sent_at: Millis,
    pub times_out_at: Millis,
    /// One of its waiters has no further try.
    pub is_retry: bool,
    pub credentials: Credentials,
    pub waiters: Vec<StreamId>,
    /// A recheck has none.
    pub _place: Option<Permit>,
}

#[derive(Default)]
pub struct Checks {
    in_flight: HashMap<CheckId, InFlight>,
    shared: HashMap<(Key, Millis), CheckId>,
}

impl Checks {
    pub fn find(&mut self, shared_by: Option<(Key, Millis)>) -> Option<(CheckId, &mut InFlight)> {
        let id = *self.shared.get(&shared_by?)?;
        Some((id, self.in_flight.get_mut(&id)?))
    }

    pub fn start(&mut self, id: CheckId, check: InFlight) {
        self.shared.extend(check.shared_by.map(|shared_by| (shared_by, id)));
        self.in_flight.insert(id, check);
    }

    /// Clients that have left are dropped from the list whenever it would grow.
    pub fn join(&mut self, id: CheckId, stream: StreamId, is_there: impl Fn(&StreamId) -> bool) {
        let Some(InFlight { waiters, .. }) = self.in_flight.get_mut(&id) else { return };
        if waiters.len() == waiters.capacity() {
            waiters.retain(is_there);
            waiters.reserve(waiters.len());
        }
        waiters.push(stream);
    }

    pub fn finish(&mut self, id: CheckId) -> Option<InFlight> {
        let check = self.in_flight.remove(&id)?;
        check.shared_by.and_then(|shared_by| self.shared.remove(&shared_by));
        Some(check)
    }

    /// Those that timed out before `time`.
    pub fn overdue(&self, time: Millis) -> Vec<CheckId> {
        let late = |check: &InFlight| check.times_out_at < time;
        self.in_flight.iter().filter(|(_, check)| late(check)).map(|(id, _)| *id).collect()
    }
}
