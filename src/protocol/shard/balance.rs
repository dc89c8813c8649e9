//! From a shard's measured load to the moves that level it.

use super::Core;
use crate::protocol::data::{BalanceStep, Port};
use crate::protocol::parts::{Mobility, Prospect, following};

/// So that a search among many actors which cannot move starves no socket.
const PROSPECTS_PER_STEP: usize = 256;

#[inline(never)]
pub(super) fn review(core: &mut Core) {
    let Core { env, actors, balance, peers, .. } = core;
    let counts = Mobility(actors).counts();
    let room = balance.review(env, counts, |env, port| peers.is_unreachable(env, port));
    if room > 0 && env.may_run() {
        shed(core, room);
    }
}

pub(super) fn on_step(core: &mut Core, from: Port, step: BalanceStep) {
    let Core { env, actors, balance, .. } = core;
    let leader_or_own =
        |id| actors.find(id).and_then(|at| following::leader(actors, at)).unwrap_or(id);
    balance.on_step(env, from, step, leader_or_own);
}

fn shed(core: &mut Core, mut room: usize) {
    let Core { env, actors, calls, balance, .. } = core;
    let shedder = balance.shedder();
    for _ in 0..PROSPECTS_PER_STEP {
        let Some((quota, prospect)) = shedder.next_prospect(Mobility(actors).slots()) else {
            return;
        };
        let (slot, busy) = match prospect {
            Prospect::Busy(id, busy) => (actors.find(id), Some(busy)),
            Prospect::Slot(slot) => (Some(slot), None),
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
