//! The events that wait for their turn, as one callback can act on only so many streams.

use std::collections::VecDeque;

use super::decide::StreamEvent;
use super::proxy::StreamId;
use super::stream::Stream;
use crate::pipeline::verdict::VerdictKind;

/// Those of users go first, so that a stranger's thousands cannot hold up a revocation.
#[derive(Default)]
pub struct Jobs {
    of_users: VecDeque<(StreamId, StreamEvent)>,
    of_others: VecDeque<(StreamId, StreamEvent)>,
}

impl Jobs {
    pub fn push(&mut self, stream: &Stream, event: StreamEvent) {
        let is_user = matches!(stream.known_as, VerdictKind::Allow(_));
        let queue = if is_user { &mut self.of_users } else { &mut self.of_others };
        queue.push_back((stream.id, event));
    }

    /// `turn` counts the jobs of this callback. Every fourth is the others', so they never starve.
    pub fn pop(&mut self, turn: usize) -> Option<(StreamId, StreamEvent)> {
        match turn % 4 {
            3 => self.of_others.pop_front().or_else(|| self.of_users.pop_front()),
            _ => self.of_users.pop_front().or_else(|| self.of_others.pop_front()),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.of_users.is_empty() && self.of_others.is_empty()
    }
}
