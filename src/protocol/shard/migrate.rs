//! An actor's way between shards: a spawn, and the flush, departure and arrival of a move or a stop.
//!
//! A frozen actor leaves only when all that it sent has arrived, so that its next message cannot
//! overtake an earlier one.

use super::Core;
use crate::protocol::data::{Arrival, Caller, Make, MovingActor, Packet, Port, Spawn};
use crate::protocol::parts::AfterFence;
use crate::{ActorId, Place};

impl Core {
    /// Starts an actor, and answers `caller` when its `started` hook has ended.
    pub fn spawn(&mut self, id: ActorId, place: Option<Place>, make: Make, caller: Caller) {
        let spawn = Box::new(Spawn::new(id, make, place, Some(caller)));
        // At once if it can be, so that a message sent next finds the actor.
        match self.env.home(id.get()) {
            home if home == self.env.port => self.home.on_claim(&mut self.env, spawn),
            home => self.env.post(home, Packet::Claim(spawn)),
        }
        self.settle();
    }

    /// Never waits for a marker: two frozen actors would wait for each other.
    pub(super) fn advance_flush(&mut self, slot: u32) {
        if self.router.holds_letter_of(slot) {
            return;
        }
        let Some(links) = self.actors.take_written(&self.env, slot) else { return };
        let remote = self.peers.take_unconfirmed(&mut self.env, slot);
        if links == 0 && remote.is_empty() {
            self.actors.depart(&mut self.env, slot);
            return self.settle();
        }
        self.actors.set_fencing(slot, true);
        let key = self.actors.key_at(slot).expect("the actor is here");
        self.router.fence_links(&mut self.env, links, remote, AfterFence::Flush(key));
    }

    /// A letter that a paused sender held has failed, or has gone down the link to `to`.
    pub(super) fn release_letter(&mut self, source: u32, to: Option<Port>) {
        if !self.router.release(&mut self.env, source, to) {
            return;
        }
        match to {
            Some(to) if to.member() == self.env.port.member() => {
                self.actors.note_links(source, to.bit())
            }
            Some(to) => self.env.note_remote_link(source, to),
            None => {}
        }
        if to.is_some() && self.actors.is_frozen(source) {
            self.env.note("a replay during a flush");
        }
        self.advance_flush(source);
    }

    pub(super) fn on_arrive(&mut self, arriving: Box<(MovingActor, Arrival)>) {
        // This shard would take a member that it has yet to hear of for dead, or not tell it of groups.
        if arriving.0.newest_incarnation > self.env.view().newest {
            return self.membership.hold_early(Packet::Arrive(arriving));
        }
        let (actor, arrival) = *arriving;
        let members_changed = actor.view_revision != self.env.view().revision;
        let slot = self.actors.arrive(&mut self.env, actor);
        self.settle();
        if members_changed || matches!(arrival, Arrival::FromRemote) {
            self.catch_up(slot, members_changed, true);
        }
        self.actors.finish_move(&mut self.env, slot, arrival);
    }

    /// In the actor's name, so that its flush covers what this sends. One that may have lost
    /// its id catches up when it is reclaimed.
    pub(super) fn catch_up(&mut self, slot: u32, some_ended: bool, some_joined: bool) {
        if self.env.members.lease.ticket.is_none() || self.actors.is_dormant(&self.env, slot) {
            return;
        }
        let running = (self.env.current, self.env.written);
        (self.env.current, self.env.written) = (slot, 0);
        self.actors.catch_up(&mut self.env, slot, some_ended, some_joined);
        self.settle();
        self.actors.note_links(slot, self.env.written);
        (self.env.current, self.env.written) = running;
    }

    /// Call it after taking packets from an outbox.
    pub fn review_links(&mut self) {
        if self.env.review_congestion() {
            self.actors.release_throttled(&mut self.env);
        }
    }
}
