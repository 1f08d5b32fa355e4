//! Every bound on what a worker holds. Whatever takes up room holds a permit for it.

use std::cell::Cell;
use std::rc::Rc;

use crate::http::refusal::{Reason, Result};

/// A quarter of what Envoy lets a module have.
pub const MAX_HELD_BYTES: usize = 256 << 20;
pub const MAX_WAITERS: usize = 8192;
/// Apart from the waiters, so that slow senders can only crowd each other out.
pub const MAX_COLLECTING: usize = 4096;
pub const MAX_CHECKS: usize = 1024;
/// Apart from the checks, so that no flood of requests can hold up a revocation.
pub const MAX_RECHECKS: usize = 512;

pub struct Admission {
    pub bytes: Pool,
    pub waiters: Pool,
    pub collecting: Pool,
    pub checks: Pool,
    pub rechecks: Pool,
}

/// How much is still free.
pub struct Pool(Rc<Cell<usize>>);

/// Gives its amount back when it is dropped.
pub struct Permit(Pool, usize);

impl Default for Admission {
    fn default() -> Self {
        let [bytes, waiters, collecting, checks, rechecks] =
            [MAX_HELD_BYTES, MAX_WAITERS, MAX_COLLECTING, MAX_CHECKS, MAX_RECHECKS]
                .map(|size| Pool(Rc::new(size.into())));
        Self { bytes, waiters, collecting, checks, rechecks }
    }
}

impl Pool {
    pub fn take(&self, amount: usize) -> Result<Permit> {
        let overloaded = || {
            Reason::Overloaded.because("The gateway holds too many requests. Try again shortly.")
        };
        self.0.set(self.0.get().checked_sub(amount).ok_or_else(overloaded)?);
        Ok(Permit(Self(Rc::clone(&self.0)), amount))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.0.set(self.0.0.get() + self.1);
    }
}
