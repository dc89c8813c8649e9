//! Which kind of request a player sends next, and on which path its round trip counts.

use super::findings::Path;
use super::ledger::Request;
use super::plan::Plan;

#[derive(Clone, Copy, PartialEq)]
pub enum Beat {
    Echo,
    Step,
    /// The one-way Steps ride with a request, so the depth bounds them too. They come as a pair,
    /// so that their order among themselves is checked.
    OneWayStepsThenEcho,
    Move,
}

const CYCLE: [Beat; 8] = [
    Beat::Step,
    Beat::Echo,
    Beat::Echo,
    Beat::OneWayStepsThenEcho,
    Beat::Step,
    Beat::Echo,
    Beat::Echo,
    Beat::Echo,
];

pub struct Rhythm {
    /// Moves are not counted.
    pub beats: usize,
    /// The beat from which the next Move is due; `None` if this player never moves.
    next_move: Option<usize>,
    /// One Move at a time, so that it is always known where the player must end up.
    pub moving: bool,
    /// The gate is presumed to hold a stale address from a Move until a later request is
    /// answered. This counts the replies still to come up to that one.
    replies_until_found: usize,
}

impl Rhythm {
    pub fn new(plan: &Plan, index: usize) -> Self {
        Self {
            beats: 0,
            // Staggered, so that the players do not all move at once.
            next_move: plan.requests_between_moves.map(|gap| 1 + gap * index / plan.connections),
            moving: false,
            replies_until_found: 0,
        }
    }

    pub fn next_beat(&mut self, plan: &Plan, in_flight: usize) -> (Beat, Path) {
        if !self.moving && self.next_move.is_some_and(|beat| self.beats >= beat) {
            self.moving = true;
            self.next_move = plan.requests_between_moves.map(|gap| self.beats + gap);
            self.replies_until_found = in_flight + 1;
            return (Beat::Move, Path::Migration);
        }
        let beat = CYCLE[self.beats % CYCLE.len()];
        self.beats += 1;
        (beat, if self.replies_until_found > 0 { Path::Retry } else { Path::Forward })
    }

    pub fn note_reply(&mut self, request: Request) {
        match request {
            Request::Move { .. } => self.moving = false,
            _ => self.replies_until_found = self.replies_until_found.saturating_sub(1),
        }
    }
}
