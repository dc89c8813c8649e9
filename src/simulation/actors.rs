//! Finding a simulation's actors, looking into them, and moving them.

use super::Simulation;
use crate::protocol::{Limit, Order, State};
use crate::{Actor, ActorId, Place};
use std::any::{Any, TypeId};
use std::cell::Ref;

impl Simulation {
    /// The shard and the slot.
    fn find(&self, id: ActorId) -> Option<(usize, u32)> {
        let on = |shard: usize| self.workers[shard].shard.core.borrow_mut().actors.find(id);
        (0..self.shards()).find_map(|shard| Some((shard, on(shard)?)))
    }

    fn any_state(&self, id: ActorId) -> Option<Ref<'_, dyn State>> {
        let (shard, slot) = self.find(id)?;
        Ref::filter_map(self.core(shard), |core| core.actors.state(slot)).ok()
    }

    /// The actors on one shard.
    pub fn actors_on(&self, shard: usize) -> Vec<ActorId> {
        let core = self.core(shard);
        core.actors.keys().into_iter().map(|key| core.actors.id(key.index)).collect()
    }

    /// That of the actor, if it is here. Of two copies, the later has the higher.
    pub fn epoch_of(&self, id: ActorId) -> Option<u64> {
        self.find(id).map(|(shard, slot)| self.core(shard).actors.epoch(slot))
    }

    /// The actor, unless it has yet to start or a handler has it. The error names its true type.
    pub fn state<A: Actor>(&self, id: ActorId) -> Result<Option<Ref<'_, A>>, &'static str> {
        match self.any_state(id) {
            Some(state) if state.actor_type() != TypeId::of::<A>() => Err(state.type_name()),
            Some(state) => Ok(Ref::filter_map(state, |it| (it as &dyn Any).downcast_ref()).ok()),
            None => Ok(None),
        }
    }

    /// Whether the actor is known to be of a type that can move to another node.
    pub fn is_portable(&self, id: ActorId) -> bool {
        let both = self.hub.setup.node.as_ref().zip(self.any_state(id));
        both.is_some_and(|(node, it)| node.schema.actors.of_type(it.actor_type(), || "").is_ok())
    }

    /// False for a gate-only node.
    pub fn hosts_actors(&self) -> bool {
        self.hub.setup.node.as_ref().is_none_or(|node| node.hosts_actors)
    }

    /// Has an actor of that shard move. One that stops meanwhile is not started again for this.
    pub fn order_move(&self, shard: usize, id: ActorId, to: Place) {
        self.hub.run_on(shard, move |core| {
            if core.actors.find(id).is_some() {
                core.send(id, 0, Limit::Backlog, Order::Shuffle(to).envelope(None)).ok();
            }
        });
    }

    /// The messages that have been handled.
    pub fn handled(&self) -> u64 {
        (0..self.shards()).map(|shard| self.core(shard).env.counters.handled).sum()
    }
}
