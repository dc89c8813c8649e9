//! Levelling the load between shards and between nodes.
//!
//! Each shard measures itself and reports to the node's first shard. That one exchanges the node's sum with
//! the other nodes, and tells each shard what to shed. Nothing runs while nothing changes.

mod coordinator;
mod meter;
mod shedder;
mod stalls;
mod transfers;

pub use shedder::{Prospect, Shedder};

use crate::ActorId;
use crate::protocol::data::{BalanceStep, Load, Measure, MemberId, Packet, Port, Time};
use crate::protocol::env::{Env, Phase, Setup};
use coordinator::Coordinator;
use meter::Meter;

/// The least time between two reports of a shard, or of a node.
const PERIOD: Time = 250_000_000;
/// How long a shard works on one set of quotas.
const ROUND: Time = 2 * PERIOD;

pub struct Balance {
    is_on: bool,
    meter: Meter,
    shedder: Shedder,
    /// Only the first shard's is used.
    coordinator: Coordinator,
}

impl Balance {
    pub fn new(setup: &Setup) -> Self {
        let has_use = setup.node.is_some() || (setup.config.rebalance && setup.config.shards > 1);
        let (meter, shedder, coordinator) = Default::default();
        Self { is_on: has_use && !setup.activations.is_empty(), meter, shedder, coordinator }
    }

    /// If not, [`Balance::record`] need not be called.
    #[inline(always)]
    pub fn is_on(&self) -> bool {
        self.is_on
    }

    #[inline]
    pub fn next_due(&self) -> Option<Time> {
        let all = || [self.meter.due, self.shedder.due, self.coordinator.due];
        self.is_on.then(|| all().into_iter().flatten().min())?
    }

    /// For a slice of handlers that has just ended.
    #[inline]
    pub fn record(&mut self, env: &Env, took: Time) {
        self.meter.record(took, || env.heartbeat.running());
    }

    /// Ask it in each turn. `counts` are the shard's actors, and those of them that are movable.
    #[inline(always)]
    pub fn needs_review(&self, now: Time, counts: impl FnOnce() -> (u64, u64)) -> bool {
        let is_due = |due: Option<Time>| due.is_some_and(|due| due <= now);
        self.is_on
            && (self.meter.due.map_or_else(|| self.meter.has_news(counts()), |due| due <= now)
                || is_due(self.shedder.due)
                || is_due(self.coordinator.due))
    }

    /// Gives how many moves may begin now.
    pub fn review(
        &mut self,
        env: &mut Env,
        (actors, movable): (u64, u64),
        is_unreachable: impl Fn(&Env, Port) -> bool,
    ) -> usize {
        self.is_on = env.phase() == Phase::Running;
        if !self.is_on {
            return 0;
        } else if let Some(load) = self.meter.review(env.now, actors, movable) {
            env.post(env.local(0), Packet::Balance(BalanceStep::Report(load)));
        }
        self.coordinator.review(env, is_unreachable);
        self.shedder.step(env.now, env.config().shards)
    }

    pub fn shedder(&mut self) -> &mut Shedder {
        &mut self.shedder
    }

    /// `charged` names who pays for an actor's time.
    pub fn on_step(
        &mut self,
        env: &mut Env,
        from: Port,
        step: BalanceStep,
        charged: impl FnMut(ActorId) -> ActorId,
    ) {
        match step {
            BalanceStep::Report(load) => self.coordinator.on_report(env.now, from.shard(), load),
            BalanceStep::Leading(followers) => self.coordinator.on_leading(env.now, followers),
            BalanceStep::Loads(loads) => env.loads.update(env.now, loads),
            BalanceStep::Shed(quotas) => {
                let is_by_time = quotas.iter().any(|quota| quota.measure == Measure::Busy);
                let busiest = is_by_time.then(|| self.meter.busiest(env.now, charged));
                self.shedder.begin(env.now, quotas, busiest.unwrap_or_default());
            }
        }
    }

    /// A node without factories needs the loads too, to place the actors that it asks for.
    pub fn on_load(&mut self, env: &Env, member: MemberId, load: Load) {
        if env.port.shard() == 0 {
            self.is_on = true;
            self.coordinator.on_load(env.now, member, load);
        }
    }

    pub fn on_members_changed(&mut self, env: &Env) {
        if env.port.shard() == 0 {
            self.coordinator.on_members_changed(env.now);
        }
    }
}
