//! From a shard's measured load to the moves that level it.

use super::Core;
use crate::protocol::data::{BalanceStep, Load, Measure, Packet, Port};
use crate::protocol::env::Phase;
use crate::protocol::parts::{Balance, Candidate, Mobility, following};

/// So that a search among many actors which cannot move starves no socket.
const CANDIDATES_PER_STEP: usize = 256;

pub(super) struct Balancing<'a>(pub &'a mut Core);

impl Balancing<'_> {
    /// Call it in each turn, if balancing is on.
    #[inline(never)]
    pub fn review(&mut self) {
        let Core { env, actors, balance, peers, .. } = self.0;
        if env.phase() != Phase::Running {
            return balance.is_on = false;
        }
        let (count, movable) = (actors.len() as u64, Mobility(actors).movable() as u64);
        if let Some(load) = balance.meter.review(env.now, count, movable) {
            env.post(env.local(0), Packet::Balance(BalanceStep::Report(load)));
        }
        balance.coordinator.review(env, |env, port| peers.is_unreachable(env, port));
        let room = balance.shedder.step(env.now, env.config().shards);
        if room > 0 && env.may_run() {
            self.shed(room);
        }
    }

    pub fn on_step(&mut self, from: Port, step: BalanceStep) {
        let Core { env, actors, balance, .. } = self.0;
        let Balance { meter, shedder, coordinator, .. } = balance;
        match step {
            BalanceStep::Report(load) => coordinator.on_report(env.now, from.shard(), load),
            BalanceStep::Loads(loads) => env.loads.clone_from(&loads),
            BalanceStep::Shed(quotas) => {
                let charged =
                    |id| actors.find(id).and_then(|at| following::leader(actors, at)).unwrap_or(id);
                let is_by_time = quotas.iter().any(|quota| quota.measure == Measure::Busy);
                let busiest = if is_by_time { meter.busiest(env.now, charged) } else { Vec::new() };
                shedder.begin(env.now, quotas, busiest);
            }
        }
    }

    /// A node without factories needs the loads too, to place the actors that it asks for.
    pub fn on_load(&mut self, from: Port, load: Load) {
        let Core { env, balance, .. } = self.0;
        if env.port.shard() == 0 {
            balance.is_on = true;
            balance.coordinator.on_load(env.now, from.member(), load);
        }
    }

    pub fn on_members_changed(&mut self) {
        let Core { env, balance, .. } = self.0;
        if env.port.shard() == 0 {
            balance.coordinator.on_members_changed(env.now);
        }
    }

    fn shed(&mut self, mut room: usize) {
        let Core { env, actors, calls, balance: Balance { shedder, .. }, .. } = self.0;
        for _ in 0..CANDIDATES_PER_STEP {
            let Some((quota, candidate)) = shedder.next_candidate(Mobility(actors).slots()) else {
                return;
            };
            let (slot, busy) = match candidate {
                Candidate::Busy(id, busy) => (actors.find(id), Some(busy)),
                Candidate::Slot(slot) => (Some(slot), None),
            };
            if let Some(slot) = slot.filter(|&slot| Mobility(actors).may_go(env, slot, quota.to.0))
                && let weight = busy.unwrap_or(1 + following::followers(actors, slot) as u64)
                && let Some(on_end) = shedder.admit(env.now, weight)
            {
                env.note("an actor told to rebalance");
                let caller = calls.open_callback(env, on_end);
                Mobility(actors).order(env, slot, quota.to, caller);
                room -= 1;
            }
            if room == 0 {
                return;
            }
        }
    }
}
