//! Log lines, held to a rate that no client can raise.

use hashbrown::HashMap;

use crate::Millis;

const QUIET_FOR: Millis = 10_000;

/// For each kind of warning: when it may be written again, and how many were held back.
#[derive(Default)]
pub struct Warnings(HashMap<&'static str, (Millis, u64)>);

impl Warnings {
    /// Whether this is the first of its kind.
    pub fn admit_once(&mut self, kind: &'static str) -> bool {
        self.0.insert(kind, (Millis::MAX, 0)).is_none()
    }

    /// What to add to a warning of this kind, or `None` to hold it back.
    pub fn admit(&mut self, kind: &'static str, now: Millis) -> Option<String> {
        let (quiet_until, held_back) = self.0.entry(kind).or_default();
        if now < *quiet_until {
            *held_back += 1;
            return None;
        }
        *quiet_until = now + QUIET_FOR;
        Some(match std::mem::take(held_back) {
            0 => String::new(),
            more => format!(" ({more} more since the last such line)"),
        })
    }
}
