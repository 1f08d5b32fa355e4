//! The checks under way, and who waits for each.

use hashbrown::HashMap;

use super::host::{CheckId, StreamId};
use crate::Millis;
use crate::cache::{Key, Seen};
use crate::credentials::Credentials;
use crate::policy::Policy;
use crate::way::Plan;

pub const MAX_CHECKS: usize = 1024;
/// Rechecks under way. They may take the checks past their bound, so that no flood of requests
/// can hold up a revocation, and are too few to shut requests out.
pub const MAX_RECHECKS: usize = 512;
/// Clients that leave stay listed until their check ends, so the lists need a bound of their own.
const MAX_LISTED: usize = 1 << 20;

pub struct Pending {
    pub seen: Seen,
    pub policy: Policy,
    pub asked_at: Millis,
    pub credentials: Credentials,
    pub waiters: Vec<StreamId>,
}

#[derive(Default)]
pub struct Checks {
    pending: HashMap<CheckId, Pending>,
    /// With the timeout, so that no request waits longer than its own policy says.
    by_key: HashMap<(Key, Millis), CheckId>,
    listed: usize,
}

impl Checks {
    pub fn count(&self) -> usize {
        self.pending.len()
    }

    pub fn is_crowded(&self) -> bool {
        self.listed >= MAX_LISTED
    }

    pub fn find(&self, plan: &Plan) -> Option<CheckId> {
        self.by_key.get(&(plan.key, plan.policy.timeout)).copied()
    }

    pub fn start(&mut self, id: CheckId, pending: Pending) {
        self.by_key.insert((pending.seen.key, pending.policy.timeout), id);
        self.pending.insert(id, pending);
    }

    pub fn join(&mut self, id: CheckId, stream: StreamId) {
        if let Some(pending) = self.pending.get_mut(&id) {
            pending.waiters.push(stream);
            self.listed += 1;
        }
    }

    pub fn finish(&mut self, id: CheckId) -> Option<Pending> {
        let pending = self.pending.remove(&id)?;
        self.by_key.remove(&(pending.seen.key, pending.policy.timeout));
        self.listed -= pending.waiters.len();
        Some(pending)
    }

    /// Those that timed out before `time`.
    pub fn overdue(&self, time: Millis) -> Vec<CheckId> {
        let late = |pending: &Pending| pending.asked_at + pending.policy.timeout < time;
        self.pending.iter().filter(|(_, pending)| late(pending)).map(|(id, _)| *id).collect()
    }
}
