//! An actor whose node has lost its lease stays as it is, until its home shard says whether the id is
//! still this node's. If not, it is dropped without its `stopped` hook.

use super::Actors;
use super::orders::Step;
use super::slot::ActorStatus;
use crate::Error;
use crate::protocol::data::{Address, Order, Packet, SessionOrder, StopReason, TaskKind};
use crate::protocol::env::Env;
use crate::protocol::store::Key;

pub(super) const TAKEN: Error =
    Error::Unavailable("the actor's node lost its lease, and the id with it");

impl Actors {
    pub fn is_dormant(&self, env: &Env, slot: u32) -> bool {
        env.is_outdated(self.epoch(slot))
    }

    /// If the actor is dormant, the shard pauses until [`Actors::on_reclaimed`].
    pub fn reclaim(&mut self, env: &mut Env, key: Key) {
        if self.is_dormant(env, key.index) {
            let (id, at) = (self.id(key.index), Address { port: env.port, key });
            env.members.reclaims += 1;
            env.post(env.home(id.get()), Packet::Reclaim(id, at, env.members.incarnation));
        }
    }

    /// Returns true if the actor is here, and goes on.
    pub fn on_reclaimed(&mut self, env: &mut Env, key: Key, epoch: Option<u64>) -> bool {
        let slot = key.index;
        match epoch {
            _ if !self.contains(key) || self.is_lost(slot) => return false,
            Some(epoch) => self.epochs[slot as usize] = self.epoch(slot).max(epoch),
            None => self.mark_lost(env, slot),
        }
        !self.is_dormant(env, slot)
    }

    /// The news of its session's end may have found no actor.
    pub fn confirm_session(&mut self, env: &mut Env, slot: u32) {
        if let Some(session) = self.session_of(slot).map(|binding| binding.session) {
            env.post(session.port, Packet::Session(session, SessionOrder::Confirm(self.id(slot))));
        }
    }

    pub fn is_lost(&self, slot: u32) -> bool {
        self.slots[slot].extras.as_ref().is_some_and(|extras| extras.lost)
    }

    fn mark_lost(&mut self, env: &mut Env, slot: u32) {
        self.slots[slot].extras().lost = true;
        // New messages must look for the id's new owner.
        self.unlist(slot);
        if !self.slots[slot].has_stopped() {
            // It only brings about a run, which looks at the mark first.
            self.order_first(slot, Order::Stop(StopReason::NotFound));
            self.skip_backoff(env, slot);
            if self.slots[slot].status == ActorStatus::Idle {
                self.resume(env, slot);
            }
        }
    }

    /// A lost actor's task has been dropped, with the state.
    pub fn on_task_dropped(&mut self, env: &mut Env, slot: u32, kind: TaskKind) {
        if matches!(kind, TaskKind::Stop) {
            self.running_hooks -= 1;
            self.resume_idle_stops(env);
        }
        self.resume(env, slot);
    }

    pub(super) fn drop_lost(&mut self, env: &mut Env, slot: u32) -> Step {
        env.note("a stale actor dropped");
        let id = self.id(slot);
        if self.slots[slot].record().is_none() {
            env.lose_actor(
                id,
                "this node lost its lease, and another has or may have taken their ids",
            );
        }
        if !self.slots[slot].is_stopping() {
            self.begin_stop(slot, StopReason::NotFound, None);
        }
        // Not as a leave, which would end the memberships of the id's new actor too.
        for group in std::mem::take(&mut self.slots[slot].extras().groups).into_keys() {
            env.ports().for_each(|port| env.post(port, Packet::Rehosted(group, id, (0, 0))));
        }
        self.end_stop(env, slot, Err(Error::OutcomeUnknown));
        Step::Done
    }
}
