//! Which responses may be Envoy's own, for a unit that it could not reach.
//!
//! Reading a response's status costs a twenty-fifth of a hit, and the number of its headers comes
//! free. Envoy's own answer has three, and those that the route adds. So a number that has just
//! been seen on a unit's response, and never on Envoy's, need not be looked into again this second.

use crate::Millis;

/// Each bit stands for a number of headers.
pub struct Responses {
    from_envoy: u64,
    from_units: u64,
    second: Millis,
}

impl Default for Responses {
    fn default() -> Self {
        Self { from_envoy: 0b1111, from_units: 0, second: 0 }
    }
}

impl Responses {
    /// Calls `find_out` unless the number of headers tells.
    pub fn is_unreachable(&mut self, headers: usize, find_out: impl FnOnce() -> bool) -> bool {
        let bit = 1 << headers.min(63);
        if self.from_units & !self.from_envoy & bit != 0 {
            return false;
        }
        let unreachable = find_out();
        *if unreachable { &mut self.from_envoy } else { &mut self.from_units } |= bit;
        unreachable
    }

    pub fn on_tick(&mut self, now: Millis) {
        if std::mem::replace(&mut self.second, now / 1000) != self.second {
            self.from_units = 0;
        }
    }
}
