//! An engine at one moment.

use crate::cluster::Member;
use crate::{ActorId, Stats};
use std::time::Duration;

/// What [`Handle::snapshot`](crate::Handle::snapshot) finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Snapshot {
    /// The sum of all shards' figures.
    pub total: Stats,
    /// Every shard, by its index.
    pub shards: Vec<ShardSnapshot>,
    /// As in [`Handle::members`](crate::Handle::members).
    pub members: Vec<Member>,
    /// False while a node of a cluster has no valid lease or is reclaiming its ids, and so runs no
    /// handler. Always true outside a cluster.
    pub has_lease: bool,
    /// Why durable actors wait, while the store fails or does not answer.
    pub store_outage: Option<String>,
    /// Actors in the store whose first durable timer has been due for some seconds. The log names them.
    pub overdue_timers: u64,
    /// A shutdown has begun, so the gates accept no more clients.
    pub shutting_down: bool,
}

/// One shard's part of a [`Snapshot`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ShardSnapshot {
    /// Whether it works.
    pub state: ShardState,
    /// Its figures. Those of shard 0 include the losses that no shard saw.
    pub stats: Stats,
    /// Zero if the shard answered. Otherwise, how long ago it gave these figures.
    pub age: Duration,
}

/// Whether a shard works.
#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
#[display(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ShardState {
    /// It is taking turns, or has nothing to do.
    Running,
    /// Its loop has not come round for [`blocked_after`](crate::Config::blocked_after).
    #[display("blocked{}, for {duration:.1?}", actor.map_or(String::new(), by_actor))]
    #[non_exhaustive]
    Blocked {
        /// The actor whose code has run all that while. `None` if the cause is other code, such as
        /// a codec, a login, a callback or the dead-letter hook, or is several actors together.
        actor: Option<ActorId>,
        /// Since the loop last came round.
        duration: Duration,
    },
    /// It has died. See [`Builder::on_shard_death`](crate::Builder::on_shard_death).
    Dead,
    /// A shutdown has ended it.
    Stopped,
}

fn by_actor(id: ActorId) -> String {
    format!(" by actor {id}")
}

impl Snapshot {
    /// For a health check: an error, with every cause in words, unless all shards are running, the
    /// node has its lease, the store works, and no shutdown has begun.
    pub fn health(&self) -> Result<(), String> {
        let states = self.shards.iter().map(|shard| shard.state).enumerate();
        let faults = states.filter(|&(_, state)| state != ShardState::Running);
        let mut causes: Vec<_> =
            faults.map(|(shard, state)| format!("shard {shard} is {state}")).collect();
        causes.extend((!self.has_lease).then(|| "the node has no lease".into()));
        causes.extend(self.store_outage.iter().map(|cause| format!("the store is away: {cause}")));
        causes.extend(self.shutting_down.then(|| "the engine is shutting down".into()));
        if causes.is_empty() { Ok(()) } else { Err(causes.join("; ")) }
    }
}
