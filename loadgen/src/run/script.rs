//! What one player sends between its login and its Quit, and what the replies must say.

use super::findings::{Fault, Findings, Path};
use super::ledger::{Request, Timing};
use super::plan::Plan;
use super::session::Session;
use super::steps::Steps;
use super::wire::{self, Frame, Tally, Whereabouts, status};

/// Requests sent to a player while it is missing.
const REQUESTS_WHILE_MISSING: u8 = 8;

#[derive(Clone, Copy)]
enum Beat {
    Echo,
    Step,
    /// The one-way Steps ride with a request, so the depth bounds them too. They come as a pair,
    /// so that their order among themselves is checked.
    OneWayStepsThenEcho,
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

/// How the wait for a missing player ends.
#[derive(Clone, Copy)]
pub enum Absence {
    UntilNotFound,
    UntilLogin,
}

pub struct Script {
    pub steps: Steps,
    beats: usize,
    /// The beat from which the next Move is due; `None` if this player never moves.
    next_move: Option<usize>,
    /// Known from the first Stats on, and kept up to date by each Move's reply.
    whereabouts: Option<Whereabouts>,
    /// One Move at a time, so that it is always known where the player must end up.
    moving: bool,
    /// The gate is presumed to hold a stale address from a Move until a later request is
    /// answered. This counts the replies still to come up to that one.
    replies_until_found: usize,
}

impl Script {
    pub fn new(plan: &Plan, index: usize) -> Self {
        Self {
            steps: Steps::new(plan.player_id(index)),
            beats: 0,
            // Staggered, so that the players do not all move at once.
            next_move: plan.requests_between_moves.map(|gap| 1 + gap * index / plan.connections),
            whereabouts: None,
            moving: false,
            replies_until_found: 0,
        }
    }

    pub fn knows_whereabouts(&self) -> bool {
        self.whereabouts.is_some()
    }

    pub fn has_begun(&self) -> bool {
        self.beats > 0
    }

    pub fn is_moving(&self) -> bool {
        self.moving
    }

    /// Queues the next request of the load.
    pub fn send_next(
        &mut self,
        session: &mut Session,
        plan: &Plan,
        due_ns: u64,
        found: &mut Findings,
    ) {
        let move_is_due = !self.moving && self.next_move.is_some_and(|beat| self.beats >= beat);
        if move_is_due && let Some(from) = self.whereabouts {
            let (node, shard) = plan.another_place(from.node, from.shard);
            self.moving = true;
            self.next_move = plan.requests_between_moves.map(|gap| self.beats + gap);
            self.replies_until_found = session.ledger.len() + 1;
            let timing = Timing { path: Path::Migration, due_ns };
            let payload = wire::move_payload(node, shard);
            return session.request(Request::Move { node, shard }, &payload, timing, found);
        }

        let path = if self.replies_until_found > 0 { Path::Retry } else { Path::Forward };
        let timing = Timing { path, due_ns };
        let beat = CYCLE[self.beats % CYCLE.len()];
        self.beats += 1;
        if let Beat::OneWayStepsThenEcho = beat {
            session.step_one_way(self.steps.next_value(), found);
            session.step_one_way(self.steps.next_value(), found);
        }
        if let Beat::Step = beat {
            let payload = self.steps.next_value().to_le_bytes();
            session.request(Request::Step { steps: self.steps.sent() }, &payload, timing, found);
        } else {
            let variant = self.beats as u8;
            session.request(Request::Echo { variant }, plan.echo(variant), timing, found);
        }
    }

    /// Queues requests for the player that has just quit.
    pub fn send_while_missing(
        &mut self,
        absence: Absence,
        session: &mut Session,
        plan: &Plan,
        due_ns: u64,
        found: &mut Findings,
    ) {
        let timing = Timing { path: Path::Retry, due_ns };
        match absence {
            // The next player under this id must start with an empty tally, which shows that no
            // Step outlived its NotFound.
            Absence::UntilNotFound => {
                session.step_one_way(self.steps.next_value(), found);
                for _ in 0..REQUESTS_WHILE_MISSING {
                    let payload = self.steps.next_value().to_le_bytes();
                    session.request(Request::DoomedStep, &payload, timing, found);
                }
            }
            // No Steps here: whether they arrive depends on a race, so no tally could be expected.
            Absence::UntilLogin => {
                for variant in 0..REQUESTS_WHILE_MISSING {
                    session.request(Request::Racing { variant }, plan.echo(variant), timing, found);
                    if session.socket.is_backed_up() {
                        break;
                    }
                }
                // Its answer shows that the gate has read them while the player was missing.
                session.call(Request::Ping, &[]);
            }
        }
    }

    pub fn check_reply(
        &mut self,
        request: Request,
        reply: Frame,
        plan: &Plan,
        found: &mut Findings,
    ) {
        match request {
            Request::Move { .. } => self.moving = false,
            _ => self.replies_until_found = self.replies_until_found.saturating_sub(1),
        }
        let opcode = request.opcode();
        match (request, reply.status) {
            (_, status::OK) => {
                if !self.accept(request, reply.payload, plan, found) {
                    let example = format_args!("{opcode:?} {} got a wrong answer", reply.rpc_id);
                    found.faults.add(Fault::Wrong, 1, example);
                }
            }
            (Request::DoomedStep | Request::Racing { .. }, status::NOT_FOUND) => {
                found.counts.not_found += 1;
            }
            // A move may give up at its deadline. The last Stats shows that the player stayed.
            (Request::Move { .. }, status::MOVE_FAILED) => found.counts.moves_refused += 1,
            _ => found.faults.add(
                Fault::Wrong,
                1,
                format_args!("{opcode:?} failed with {}", reply.error()),
            ),
        }
    }

    /// Takes in a successful reply, and says whether its payload fits the request.
    fn accept(
        &mut self,
        request: Request,
        payload: &[u8],
        plan: &Plan,
        found: &mut Findings,
    ) -> bool {
        match request {
            Request::Echo { variant } | Request::Racing { variant } => {
                payload == plan.echo(variant)
            }
            Request::Step { steps } => {
                let Some(tally) = Tally::decode(payload) else { return false };
                self.steps.check(steps, tally, &mut found.faults);
                true
            }
            Request::Stats { steps } => {
                let Some((tally, reported)) = wire::decode_stats(payload) else { return false };
                self.steps.check(steps, tally, &mut found.faults);
                *self.whereabouts.get_or_insert(reported) == reported
            }
            Request::Move { node, shard } => {
                found.counts.moves += 1;
                if let Some(whereabouts) = &mut self.whereabouts {
                    (whereabouts.node, whereabouts.shard) = (node, shard);
                    whereabouts.moves = whereabouts.moves.wrapping_add(1);
                }
                payload.is_empty()
            }
            Request::Ping | Request::Login | Request::Quit => payload.is_empty(),
            Request::DoomedStep => false,
        }
    }
}
