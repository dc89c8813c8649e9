//! From a shard's measured load to the moves that level it.

use super::Core;
use crate::protocol::data::{BalanceStep, Order, Packet, Port};
use crate::protocol::parts::{Limit, Mobility, Prospect, following};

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
    for _ in 0..PROSPECTS_PER_STEP {
        let Core { env, actors, calls, balance, .. } = core;
        let shedder = balance.shedder();
        let Some((quota, prospect)) = shedder.next_prospect(Mobility(actors).slots()) else {
            return;
        };
        let (slot, busy) = match prospect {
            Prospect::Busy(id, busy) => (actors.find(id), Some(busy)),
            Prospect::Slot(slot) => (Some(slot), None),
        };
        if let Some(slot) = slot
            && let weight = busy.unwrap_or_else(|| Mobility(actors).headcount(slot))
            && shedder.fits(weight)
            && Mobility(actors).may_go(env, slot, quota.to.0)
        {
            env.note("an actor told to rebalance");
            if let (Some(_), followers @ 1..) = (busy, Mobility(actors).headcount(slot) - 1) {
                env.post(env.local(0), Packet::Balance(BalanceStep::Leading(followers)));
            }
            let caller = calls.open_callback(env, shedder.admit(env.now, weight));
            if quota.to.0 != env.port.member() && actors.record(slot).is_some() {
                // It crosses without its state. So its move lasts until it has loaded that, and can obey an
                // order that does nothing.
                Mobility(actors).order(env, slot, quota.to, None);
                let (id, nothing) = (actors.id(slot), Order::Unwatch(env.token()));
                core.send(id, 0, Limit::None, nothing.envelope(Some(caller))).ok();
            } else {
                Mobility(actors).order(env, slot, quota.to, Some(caller));
            }
            room -= 1;
        }
        if room == 0 {
            return;
        }
    }
}
