//! A home shard's part in a drain. It conducts the moves, since only it knows of an actor that is
//! between two shards.

mod plan;

pub(super) use plan::Plan;

use super::MemberId;
use crate::ActorId;
use crate::protocol::alarms::Alarm;
use crate::protocol::life::Stay;
use crate::protocol::{Core, Packet, Phase, Port};
use smallvec::SmallVec;

/// So that many actors which answer at once starve no socket.
const ORDERS_PER_TURN: usize = 256;

impl Core {
    pub(in crate::protocol) fn begin_drain(&mut self) {
        let (ids, plan) = (self.directory.ids(), Plan::new(self.config(), self.setup.hash_seed));
        self.cluster().had_targets = !self.targets().is_empty();
        let plan = self.cluster().drain.get_or_insert(plan);
        ids.into_iter().for_each(|id| plan.add(id));
        if self.phase() == Phase::Drain {
            self.announce_drain();
        }
    }

    pub(in crate::protocol) fn end_drain(&mut self) {
        if self.cluster.is_some() {
            let has_targets = !self.targets().is_empty();
            let cluster = self.cluster();
            (cluster.had_targets, cluster.drain) = (cluster.had_targets && has_targets, None);
        }
    }

    /// Whether an actor that is still here could have gone to another node.
    pub(in crate::protocol) fn has_targets_after_drain(&self) -> bool {
        self.cluster.as_ref().is_some_and(|cluster| cluster.had_targets)
    }

    /// The members that take this node's actors. The cluster ends with its directory, so the host of
    /// an embedded one has none.
    fn targets(&self) -> SmallVec<[MemberId; 8]> {
        let ends = |c: &super::Cluster| c.setup.hosts_directory || c.lease_state.directory_gone;
        self.other_hosts().filter(|_| !self.cluster.as_deref().is_some_and(ends)).collect()
    }

    pub(super) fn announce_drain(&mut self) {
        for port in self.remote_ports() {
            self.post(port, Packet::Draining);
        }
    }

    pub(in crate::protocol) fn on_draining(&mut self, from: Port) {
        self.cluster().draining.insert(from.member());
    }

    pub(super) fn drain_plan(&mut self) -> Option<&mut Plan> {
        self.cluster.as_mut()?.drain.as_mut()
    }

    /// For an id that has come to this node. In the first pass it waits for the second, so that a
    /// stream of spawns cannot keep the drain from ending.
    pub(in crate::protocol) fn drain_newcomer(&mut self, id: ActorId) {
        if self.phase() == Phase::DrainRest {
            self.drain_plan().into_iter().for_each(|plan| plan.add(id));
        }
    }

    /// For an id that has left this node, or has stopped.
    pub(in crate::protocol) fn drain_forget(&mut self, id: ActorId, moved: bool) {
        if self.drain_plan().is_some_and(|plan| plan.remove(id, moved)) {
            self.count_step(..);
        }
    }

    pub(in crate::protocol) fn on_stayed(&mut self, id: ActorId, why: Stay) {
        let now = self.now;
        if self.drain_plan().is_some_and(|plan| plan.on_stayed(id, why, now)) {
            self.count_step(..);
        }
    }

    /// Starts more moves. Returns true when no actor with its home here can be moved any more.
    pub(in crate::protocol) fn advance_drain(&mut self) -> bool {
        let (targets, now) = (self.targets(), self.now);
        self.cluster().had_targets = !targets.is_empty();
        let Some(plan) = self.drain_plan().filter(|_| !targets.is_empty()) else { return true };
        let orders: Vec<_> =
            std::iter::from_fn(|| plan.next(&targets, now)).take(ORDERS_PER_TURN).collect();
        let (is_done, alarm) = (plan.is_done(), plan.take_alarm(now));
        if let Some(due) = alarm {
            self.alarms.set(due, Alarm::Phase);
        }
        if orders.len() == ORDERS_PER_TURN {
            self.alarms.set(now, Alarm::Phase);
        }
        for (id, evacuation) in orders {
            match self.directory.address(id) {
                Some(at) => self.post(at.port, Packet::Evacuate { id, key: at.key, evacuation }),
                None => self.report_stay(id, Stay::Missed),
            }
        }
        is_done && (self.phase() == Phase::Drain || !self.has_open_arrivals())
    }
}
