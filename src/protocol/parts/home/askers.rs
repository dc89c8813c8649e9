//! Which shards have lately looked each actor up. They are told when rebalancing takes it to another node, so
//! that their next message does not bounce and wait for the directory. Nothing is lost if one is not told.

use crate::ActorId;
use crate::protocol::data::{Port, Signal};
use crate::protocol::env::Env;
use crate::protocol::store::IdMap;

/// An actor with more senders than this is usually a busy one, whose senders soon find out by themselves.
const KEPT: usize = 4;

/// The latest first. The home shard's own port fills the rest.
pub(super) struct Askers(IdMap<[Port; KEPT]>);

impl Askers {
    pub fn new(seed: u64) -> Self {
        Self(IdMap::new(seed))
    }

    pub fn note(&mut self, env: &Env, id: ActorId, asker: Port) {
        let may_move =
            || env.in_cluster() && env.config().rebalance && !env.setup.activations.is_empty();
        if asker == env.port || !may_move() {
            return;
        }
        let mut ports = self.0.get(id.get()).copied().unwrap_or([env.port; KEPT]);
        let dropped = ports.iter().position(|&port| port == asker).unwrap_or(KEPT - 1);
        ports[..=dropped].rotate_right(1);
        ports[0] = asker;
        self.0.insert(id.get(), ports);
    }

    pub fn forget(&mut self, id: ActorId) {
        if self.0.len() > 0 {
            self.0.remove(id.get());
        }
    }

    /// The home shard and the one that the actor left find it without asking, so they are always told.
    pub fn tell(&self, env: &mut Env, id: ActorId, left: Port, new_home: Port) {
        let askers = self.0.get(id.get()).into_iter().flatten().copied();
        let mut ports: smallvec::SmallVec<[Port; KEPT + 2]> =
            askers.chain([env.port, left]).collect();
        ports.sort_unstable();
        ports.dedup();
        ports.retain(|port| env.view().members.contains_key(&port.member()));
        ports.into_iter().for_each(|port| env.signal(port, Signal::Left { id, new_home }));
    }
}
