//! Every bound on what a worker holds. Whatever takes up room holds a permit for it.
//!
//! One rule shares each bound out: a caller may hold no more than is still free. So one caller can
//! take about half, whoever holds the most is refused first, and there is always room for the next.
//! Nothing is taken back, so no socket closes to make room.

use std::cell::RefCell;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use hashbrown::HashMap;

use crate::http::refusal::{Reason, Result};

/// A quarter of what Envoy lets a module have.
pub const MAX_HELD_BYTES: usize = 256 << 20;
pub const MAX_WAITERS: usize = 16_384;
/// Apart from the waiters, so that slow senders can only crowd each other out.
pub const MAX_COLLECTING: usize = 8192;
pub const MAX_CHECKS: usize = 2048;
/// Apart from the checks, so that no flood of requests can hold up a revocation.
pub const MAX_RECHECKS: usize = 1024;

/// One for each VM, since all its configurations share its memory.
#[derive(Clone)]
pub struct Admission {
    pub bytes: Pool,
    pub waiters: Pool,
    pub collecting: Pool,
    pub checks: Pool,
    pub rechecks: Pool,
}

#[derive(Clone, Copy)]
pub enum Caller {
    /// One whom the service has allowed for this request before, by a hash of the identity.
    User(u64),
    /// By the address and port of its connection, if that has any.
    Anonymous(Option<SocketAddr>),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    User(u64),
    Network(Option<IpAddr>),
    Connection(Option<SocketAddr>),
}

#[derive(Clone)]
pub struct Pool(Rc<RefCell<Usage>>);

struct Usage {
    size: usize,
    used: usize,
    held: HashMap<Holder, usize>,
}

/// Gives its amount back when it is dropped.
pub struct Permit {
    pool: Pool,
    amount: usize,
    caller: Option<Caller>,
}

impl Default for Admission {
    fn default() -> Self {
        let pool = |size| Pool(Rc::new(Usage { size, used: 0, held: HashMap::new() }.into()));
        let [bytes, waiters, collecting, checks, rechecks] =
            [MAX_HELD_BYTES, MAX_WAITERS, MAX_COLLECTING, MAX_CHECKS, MAX_RECHECKS].map(pool);
        Self { bytes, waiters, collecting, checks, rechecks }
    }
}

impl Pool {
    /// The first eighth goes to anyone, since asking Envoy for an address costs a tenth of a hit.
    pub fn take(&self, amount: usize, caller: impl FnOnce() -> Caller) -> Result<Permit> {
        let overloaded = || {
            Reason::Overloaded.because("The gateway holds too many requests. Try again shortly.")
        };
        let mut usage = self.0.try_borrow_mut().map_err(|_| overloaded())?;
        let caller = (usage.used + amount > usage.size / 8).then(caller);
        if caller.is_some_and(|caller| !usage.admits(caller, amount)) {
            return Err(overloaded());
        }
        usage.used += amount;
        for holder in caller.into_iter().flat_map(holders) {
            *usage.held.entry(holder).or_default() += amount;
        }
        Ok(Permit { pool: self.clone(), amount, caller })
    }
}

impl Usage {
    fn admits(&self, caller: Caller, amount: usize) -> bool {
        let would_hold = |holder| self.held.get(&holder).unwrap_or(&0) + amount;
        let free = self.size.saturating_sub(self.used);
        match caller {
            Caller::User(user) => would_hold(Holder::User(user)) <= free,
            Caller::Anonymous(address) => {
                // The last eighth is kept for users.
                let free = free.saturating_sub(self.size / 8);
                let held = would_hold(Holder::Network(address.map(network)));
                // Others may share an address with whoever has used up its part.
                let is_light = would_hold(Holder::Connection(address)) <= self.size / 1024;
                amount <= free && held <= if is_light { 4 * free } else { free }
            }
        }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let Ok(mut usage) = self.pool.0.try_borrow_mut() else { return };
        usage.used -= self.amount;
        for holder in self.caller.into_iter().flat_map(holders) {
            let rest = |_: &Holder, held: usize| Some(held - self.amount).filter(|rest| *rest > 0);
            usage.held.entry(holder).and_replace_entry_with(rest);
        }
    }
}

fn holders(caller: Caller) -> impl Iterator<Item = Holder> {
    let holders = match caller {
        Caller::User(user) => [Some(Holder::User(user)), None],
        Caller::Anonymous(address) => {
            [Holder::Network(address.map(network)), Holder::Connection(address)].map(Some)
        }
    };
    holders.into_iter().flatten()
}

/// One IPv6 client has a whole /64 to choose from.
fn network(address: SocketAddr) -> IpAddr {
    match address.ip().to_canonical() {
        IpAddr::V6(ip) => IpAddr::V6((ip.to_bits() >> 64 << 64).into()),
        v4 => v4,
    }
}
