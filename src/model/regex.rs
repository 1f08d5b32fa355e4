//! Regexes, and the budget that keeps one request from stalling a worker with them.

use crate::http::refusal::{Reason, Result};

/// The work that regexes may do for one request, in units of about a nanosecond.
pub const BUDGET: usize = 13_000_000;
/// For each byte that a regex of weight 1 reads.
pub const MATCH_COST: usize = 200;
/// For each byte that is searched for a regex's literal text.
pub const SEARCH_COST: usize = 1;
/// Costs nothing, so that no number of rules can make an ordinary request too long.
pub const FREE_BYTES: usize = 256;

pub struct Regex {
    pub compiled: regex_lite::Regex,
    /// How many times the work of a small regex it can take for each byte.
    pub weight: usize,
}

pub struct Budget(usize);

impl Default for Budget {
    fn default() -> Self {
        Self(BUDGET)
    }
}

impl Budget {
    pub fn spend(&mut self, value: &[u8], for_each_byte: usize) -> Result<()> {
        let cost = value.len().saturating_sub(FREE_BYTES).saturating_mul(for_each_byte);
        self.0 = self.0.checked_sub(cost).ok_or_else(|| {
            Reason::RequestTooLong.because("The request is too long for the rules' regexes.")
        })?;
        Ok(())
    }

    pub fn spend_on(&mut self, regex: &Regex, value: &[u8]) -> Result<()> {
        self.spend(value, regex.weight * MATCH_COST)
    }
}
