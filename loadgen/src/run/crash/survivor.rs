//! One player that outlives its servers: what it sends next, and what each reply must say.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::history::History;
use crate::run::findings::{Fault, Findings, Path};
use crate::run::plan::Plan;
use crate::run::wire::{self, Frame, Opcode, Tally, status};

/// About as long as a lone server lives, so that a kill finds timers at every stage.
const TIMER_MS: u32 = 60;
const MAX_PENDING_TIMERS: usize = 8;
/// Between two looks at the timers, and after an error.
const PAUSE: Duration = Duration::from_millis(10);
/// Each is a node that failed with Steps in hand, while the later ones went to the next owner.
const MAX_GAPS_IN_CLUSTER: usize = 3;

struct Call {
    rpc_id: u32,
    opcode: Opcode,
    /// Of a Step's or a Timer's value.
    position: u64,
    sent: Instant,
}

pub struct Survivor {
    id: u64,
    /// It sets Timers in place of Steps. With one delay for all, they fire in the order sent.
    sets_timers: bool,
    in_cluster: bool,
    history: History,
    calls: VecDeque<Call>,
    last_rpc_id: u32,
    /// Nothing more is added until a Stats has shown how things stand.
    needs_stats: bool,
    paused_until: Instant,
    /// When it sent the latest Step, and the latest Stats, whose reply was sound.
    stepped: Option<Instant>,
    looked: Option<Instant>,
}

impl Survivor {
    pub fn new(plan: &Plan, index: usize, in_cluster: bool) -> Self {
        let (id, sets_timers) = (plan.player_id(index), index % 4 == 1);
        let max_gaps = match (sets_timers, in_cluster) {
            (true, _) => usize::MAX,
            (false, true) => MAX_GAPS_IN_CLUSTER,
            (false, false) => 0,
        };
        Self {
            id,
            sets_timers,
            in_cluster,
            history: History::new(id, max_gaps),
            calls: VecDeque::new(),
            last_rpc_id: 0,
            needs_stats: true,
            paused_until: Instant::now(),
            stepped: None,
            looked: None,
        }
    }

    /// What it has waited for in vain, if it has not been verified `since` then.
    pub fn lack(&self, since: Instant, is_ending: bool) -> Option<String> {
        let id = self.id;
        let verified = if self.sets_timers || is_ending { self.looked } else { self.stepped };
        if verified.is_none_or(|verified| verified < since) {
            return Some(format!("player {id} showed no tally"));
        }
        let is_owed = is_ending && self.history.promised() > 0;
        is_owed.then(|| format!("a Timer of player {id} did not fire"))
    }

    pub fn is_paused(&self) -> bool {
        Instant::now() < self.paused_until
    }

    pub fn log_in(&mut self, output: &mut Vec<u8>, found: &mut Findings) {
        self.call(Opcode::Login, 0, &self.id.to_le_bytes(), output, found);
    }

    /// Its connection has ended, so whether the open calls ran is not known.
    pub fn cut_off(&mut self, found: &mut Findings) {
        let count = self.calls.drain(..).count() as u64;
        found.counts.sent -= count;
        found.counts.cut_off += count;
        self.back_off();
    }

    fn back_off(&mut self) {
        (self.needs_stats, self.paused_until) = (true, Instant::now() + PAUSE);
    }

    /// Queues all that it has room for. When the run `is_ending`, it only looks.
    pub fn send(
        &mut self,
        plan: &Plan,
        is_ending: bool,
        output: &mut Vec<u8>,
        found: &mut Findings,
    ) {
        if self.is_paused() {
            return;
        }
        let is_full = self.history.promised() >= MAX_PENDING_TIMERS;
        if self.needs_stats || is_ending || is_full {
            if self.calls.is_empty() {
                self.call(Opcode::Stats, 0, &[], output, found);
            }
        } else if self.sets_timers {
            if self.calls.is_empty() {
                self.move_by_chance(plan, output, found);
                let (position, value) = self.history.next();
                let payload = [&TIMER_MS.to_le_bytes()[..], &value.to_le_bytes()].concat();
                self.call(Opcode::Timer, position, &payload, output, found);
            }
        } else {
            while self.history.open() < plan.depth {
                self.move_by_chance(plan, output, found);
                let (position, value) = self.history.next();
                self.call(Opcode::Step, position, &value.to_le_bytes(), output, found);
            }
        }
    }

    fn move_by_chance(&mut self, plan: &Plan, output: &mut Vec<u8>, found: &mut Findings) {
        if plan.requests_between_moves.is_some_and(|gap| fastrand::usize(..gap) == 0) {
            let (node, shard) = plan.any_place(1);
            self.call(Opcode::Move, 0, &wire::move_payload(node, shard), output, found);
        }
    }

    fn call(
        &mut self,
        opcode: Opcode,
        position: u64,
        payload: &[u8],
        output: &mut Vec<u8>,
        found: &mut Findings,
    ) {
        // 0 would mark the call as one-way.
        self.last_rpc_id = self.last_rpc_id.checked_add(1).unwrap_or(1);
        let rpc_id = self.last_rpc_id;
        self.calls.push_back(Call { rpc_id, opcode, position, sent: Instant::now() });
        wire::put_request(output, opcode, rpc_id, payload);
        found.counts.sent += 1;
    }

    /// Returns false if the session is of no more use. Only calls sent `since` then are timed, as the
    /// client reads nothing during a restart.
    pub fn hear(&mut self, reply: Frame, since: Instant, found: &mut Findings) -> bool {
        let answers =
            |call: &Call| (call.rpc_id, call.opcode as u16) == (reply.rpc_id, reply.opcode);
        let Some(call) = self.calls.iter().position(answers).and_then(|at| self.calls.remove(at))
        else {
            let example =
                format_args!("rpc id {} of player {} was not open", reply.rpc_id, self.id);
            found.faults.add(Fault::Repeated, 1, example);
            return false;
        };
        let path = if call.opcode == Opcode::Move { Path::Migration } else { Path::Forward };
        if call.sent >= since {
            found.record_answer(path, call.sent.elapsed().as_nanos() as u64);
        } else {
            found.counts.answered += 1;
        }
        let checked = match reply.status {
            status::OK => self.accept(&call, reply.payload, found),
            _ => self.excuse(&call, reply, found),
        };
        if let Err((fault, example)) = &checked {
            found.faults.add(
                *fault,
                1,
                format_args!("after {} kills, {example}", found.counts.kills),
            );
        }
        checked.is_ok() && (call.opcode != Opcode::Login || reply.status == status::OK)
    }

    fn accept(
        &mut self,
        call: &Call,
        payload: &[u8],
        found: &mut Findings,
    ) -> Result<(), (Fault, String)> {
        let wrong = || (Fault::Wrong, format!("{:?} got a wrong answer", call.opcode));
        match call.opcode {
            Opcode::Step => {
                self.history
                    .show(Tally::decode(payload).ok_or_else(wrong)?, Some(call.position))?;
                self.stepped = Some(call.sent);
            }
            Opcode::Stats => {
                let (tally, _) = wire::decode_stats(payload).ok_or_else(wrong)?;
                let added = self.history.show(tally, None)?;
                (self.needs_stats, self.looked) = (false, Some(call.sent));
                if self.sets_timers {
                    found.counts.timers += added;
                    self.paused_until = Instant::now() + PAUSE;
                } else {
                    found.counts.steps_kept += added;
                    found.counts.steps_undone += self.history.open() as u64;
                    self.history.write_off();
                }
            }
            Opcode::Timer => {
                self.history.promise(call.position);
                self.needs_stats = true;
            }
            Opcode::Move => found.counts.moves += 1,
            _ => {}
        }
        Ok(())
    }

    /// Only some errors can come of a node's death or of a store that is away.
    fn excuse(
        &mut self,
        call: &Call,
        reply: Frame,
        found: &mut Findings,
    ) -> Result<(), (Fault, String)> {
        match reply.status {
            status::MOVE_FAILED if call.opcode == Opcode::Move => {
                found.counts.moves_refused += 1;
                return Ok(());
            }
            status::TIMEOUT => {}
            status::NOT_FOUND | status::OVERLOADED | status::OUTCOME_UNKNOWN if self.in_cluster => {
            }
            _ => {
                return Err((
                    Fault::Wrong,
                    format!("{:?} failed with {}", call.opcode, reply.error()),
                ));
            }
        }
        found.counts.failed += 1;
        self.back_off();
        Ok(())
    }
}
