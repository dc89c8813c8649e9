//! Levelling the load between shards and between nodes.
//!
//! Each shard measures itself and reports to the node's first shard. That one exchanges the node's sum with
//! the other nodes, and tells each shard what to shed. Nothing runs while nothing changes.

mod coordinator;
mod meter;
mod shedder;
mod transfers;

pub use coordinator::Coordinator;
pub use meter::Meter;
pub use shedder::{Candidate, Shedder};

use crate::protocol::data::Time;
use crate::protocol::env::Setup;

/// The least time between two reports of a shard, or of a node.
const PERIOD: Time = 250_000_000;
/// How long a shard works on one set of quotas.
const ROUND: Time = 2 * PERIOD;

pub struct Balance {
    /// If not, the rest is never looked at.
    pub is_on: bool,
    pub meter: Meter,
    pub shedder: Shedder,
    /// Only the first shard's is used.
    pub coordinator: Coordinator,
}

impl Balance {
    pub fn new(setup: &Setup) -> Self {
        let has_use = setup.node.is_some() || (setup.config.rebalance && setup.config.shards > 1);
        Self {
            is_on: has_use && !setup.activations.is_empty(),
            meter: Meter::default(),
            shedder: Shedder::default(),
            coordinator: Coordinator::default(),
        }
    }

    #[inline]
    pub fn next_due(&self) -> Option<Time> {
        let all = || [self.meter.due, self.shedder.due, self.coordinator.due];
        self.is_on.then(|| all().into_iter().flatten().min())?
    }
}
