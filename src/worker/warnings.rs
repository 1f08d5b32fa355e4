//! Log lines, held to a rate that no client can raise.

use super::host::Host;
use crate::Millis;
use crate::refusal::Reason;

const QUIET_FOR: Millis = 10_000;

#[derive(Default)]
pub struct Warnings {
    kinds: [Kind; Reason::COUNT],
}

#[derive(Default)]
struct Kind {
    quiet_until: Millis,
    held_back: u64,
}

impl Warnings {
    pub fn warn(
        &mut self,
        host: &mut impl Host,
        now: Millis,
        kind: Reason,
        line: impl FnOnce() -> String,
    ) {
        let Some(kind) = self.kinds.get_mut(kind as usize) else { return };
        if now < kind.quiet_until {
            kind.held_back += 1;
            return;
        }
        match kind.held_back {
            0 => host.warn(&line()),
            more => host.warn(&format!("{} ({more} more since the last such line)", line())),
        }
        *kind = Kind { quiet_until: now + QUIET_FOR, held_back: 0 };
    }
}
