//! A home shard's part in a drain. It conducts the moves, since only it knows of an actor that is
//! between two shards.

mod plan;

pub(super) use plan::Plan;

use super::Home;
use crate::ActorId;
use crate::protocol::data::{MemberId, Packet, Signal, Stay};
use crate::protocol::env::{Alarm, Env, Phase};
use smallvec::SmallVec;

/// So that many actors which answer at once starve no socket.
const ORDERS_PER_TURN: usize = 256;

impl Home {
    pub fn begin_drain(&mut self, env: &mut Env) {
        env.shutdown.had_targets = !self.targets(env).is_empty();
        let plan = self.drain.get_or_insert_with(|| Plan::new(env.config(), env.setup.hash_seed));
        self.entries.ids().into_iter().for_each(|id| plan.add(ActorId::new(id)));
        if env.phase() == Phase::Drain {
            self.announce_drain(env);
        }
    }

    pub fn end_drain(&mut self, env: &mut Env) {
        env.shutdown.had_targets = env.shutdown.had_targets && !self.targets(env).is_empty();
        self.drain = None;
    }

    /// The members that take this node's actors.
    fn targets(&self, env: &Env) -> SmallVec<[MemberId; 8]> {
        env.other_hosts().filter(|_| !env.directory_gone()).collect()
    }

    pub fn announce_drain(&mut self, env: &mut Env) {
        for port in env.remote_ports() {
            env.signal(port, Signal::Draining);
        }
    }

    /// For an id that has come to this node. In the first pass it waits for the second, so that a
    /// stream of spawns cannot keep the drain from ending.
    pub(super) fn drain_newcomer(&mut self, env: &Env, id: ActorId) {
        if env.phase() == Phase::DrainRest {
            self.drain.as_mut().into_iter().for_each(|plan| plan.add(id));
        }
    }

    /// For an id that has left this node, or has stopped.
    pub(super) fn drain_forget(&mut self, env: &mut Env, id: ActorId, moved: bool) {
        if self.drain.as_mut().is_some_and(|plan| plan.remove(id, moved)) {
            env.count_step(..);
        }
    }

    pub fn on_stayed(&mut self, env: &mut Env, id: ActorId, why: Stay) {
        let now = env.now;
        if self.drain.as_mut().is_some_and(|plan| plan.on_stayed(id, why, now)) {
            env.count_step(..);
        }
    }

    /// Starts more moves. Returns true when no actor with its home here can be moved any more.
    pub fn advance_drain(&mut self, env: &mut Env) -> bool {
        let (targets, now) = (self.targets(env), env.now);
        env.shutdown.had_targets = !targets.is_empty();
        let Some(plan) = self.drain.as_mut().filter(|_| !targets.is_empty()) else { return true };
        let orders: Vec<_> =
            std::iter::from_fn(|| plan.next(&targets, now)).take(ORDERS_PER_TURN).collect();
        let (is_done, alarm) = (plan.is_done(), plan.take_alarm(now));
        if let Some(due) = alarm {
            env.alarms.set(due, Alarm::Phase);
        }
        if orders.len() == ORDERS_PER_TURN {
            env.alarms.set(now, Alarm::Phase);
        }
        for (id, evacuation) in orders {
            match self.address(env, id) {
                Some(at) => env.post(at.port, Packet::Evacuate(id, at.key, evacuation)),
                None => env.report_stay(id, Stay::Missed),
            }
        }
        is_done && (env.phase() == Phase::Drain || !self.has_open_arrivals())
    }
}
