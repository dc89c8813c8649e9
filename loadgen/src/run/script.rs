//! What one player sends between its login and its Quit, and what the replies must say.

use super::findings::{Fault, Findings, Path};
use super::ledger::{Request, Timing};
use super::plan::Plan;
use super::rhythm::{Beat, Rhythm};
use super::scenario::Absence;
use super::session::Session;
use super::steps::Steps;
use super::wire::{self, Frame, Tally, Whereabouts, status};

/// Requests sent to a player while it is missing.
const REQUESTS_WHILE_MISSING: u8 = 8;

pub struct Script {
    pub steps: Steps,
    pub rhythm: Rhythm,
    /// Known from the first Stats on, and kept up to date by each Move's reply.
    whereabouts: Option<Whereabouts>,
    is_placed: bool,
}

impl Script {
    pub fn new(plan: &Plan, index: usize) -> Self {
        let (steps, rhythm) = (Steps::new(plan.player_id(index)), Rhythm::new(plan, index));
        Self { steps, rhythm, whereabouts: None, is_placed: false }
    }

    /// Starts over for the next login under the same id.
    pub fn renew(&mut self, plan: &Plan, index: usize) {
        let earlier = std::mem::replace(self, Self::new(plan, index));
        if plan.is_stored {
            self.steps = earlier.steps;
        }
    }

    pub fn knows_whereabouts(&self) -> bool {
        self.whereabouts.is_some()
    }

    /// Queues the next request of the load.
    pub fn send_next(
        &mut self,
        session: &mut Session,
        plan: &Plan,
        due_ns: u64,
        found: &mut Findings,
    ) {
        let (beat, path) = self.rhythm.next_beat(plan, session.ledger.len());
        let timing = Timing { path, due_ns };
        if let Beat::Move = beat {
            let from = self.whereabouts.expect("the load starts after the first Stats");
            let (node, shard) = plan.another_place(from.node, from.shard);
            let payload = wire::move_payload(node, shard);
            return session.request(Request::Move { node, shard }, &payload, timing, found);
        }
        if let Beat::OneWayStepsThenEcho = beat {
            session.step_one_way(self.steps.next_value(), found);
            session.step_one_way(self.steps.next_value(), found);
        }
        if let Beat::Step = beat {
            let payload = self.steps.next_value().to_le_bytes();
            session.request(Request::Step { steps: self.steps.sent() }, &payload, timing, found);
        } else {
            let variant = self.rhythm.beats as u8;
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
        let timing = Timing { path: Path::Missing, due_ns };
        match absence {
            // They start the next player, whose tally must stay empty.
            Absence::UntilNotFound if plan.is_spread && !plan.is_stored => {
                for variant in 0..REQUESTS_WHILE_MISSING {
                    session.request(Request::Echo { variant }, plan.echo(variant), timing, found);
                }
            }
            // The next player under this id must start with an empty tally, which shows that no
            // Step outlived its NotFound. A stored one is loaded again, and takes them all.
            Absence::UntilNotFound => {
                session.step_one_way(self.steps.next_value(), found);
                for _ in 0..REQUESTS_WHILE_MISSING {
                    let payload = self.steps.next_value().to_le_bytes();
                    let request = match plan.is_stored {
                        true => Request::Step { steps: self.steps.sent() },
                        false => Request::DoomedStep,
                    };
                    session.request(request, &payload, timing, found);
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
        if request == Request::Resume {
            // The session has checked it.
            return;
        }
        self.rhythm.note_reply(request);
        let opcode = request.opcode();
        match (request, reply.status) {
            (_, status::OK) => {
                if !self.accept(request, reply.payload, plan, found) {
                    let example = format_args!("{opcode:?} {} got a wrong answer", reply.rpc_id);
                    found.faults.add(Fault::Wrong, 1, example);
                }
            }
            (Request::DoomedStep | Request::Racing { .. }, status::NOT_FOUND)
                if !(plan.is_stored || plan.is_spread) =>
            {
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
                let known = self.whereabouts.get_or_insert(reported);
                if plan.is_spread {
                    found.counts.moves += reported.moves.saturating_sub(known.moves);
                    // The first Move may have found it in that place already.
                    known.moves = reported.moves;
                    *known = if self.is_placed { *known } else { reported };
                }
                *known == reported
            }
            Request::Move { node, shard } => {
                (found.counts.moves, self.is_placed) = (found.counts.moves + 1, true);
                if let Some(whereabouts) = &mut self.whereabouts {
                    (whereabouts.node, whereabouts.shard) = (node, shard);
                    whereabouts.moves = whereabouts.moves.wrapping_add(1);
                }
                payload.is_empty()
            }
            Request::Ping | Request::Login | Request::Quit => payload.is_empty(),
            Request::Whoami { address } => payload == address.to_string().as_bytes(),
            Request::Resumable => payload.len() == 16,
            Request::DoomedStep | Request::Resume => false,
        }
    }
}
