//! An actor's way between shards: a spawn, and the flush, departure and arrival of a move or a stop.
//!
//! A frozen actor leaves only when all that it sent has arrived, so that its next message cannot
//! overtake an earlier one. Its session follows it: `parts/sessions/visits.rs` has the steps.

use super::Core;
use crate::protocol::data::{AfterFlush, Answer, Arrival, Caller, Make, MovingActor};
use crate::protocol::data::{Packet, Port, SessionRef, Spawn};
use crate::protocol::env::{Env, Event};
use crate::protocol::parts::{Actors, AfterFence};
use crate::protocol::store::Key;
use crate::{ActorId, Place};

impl Core {
    /// Starts an actor, and answers `caller` when its `started` hook has ended.
    pub fn spawn(&mut self, id: ActorId, place: Option<Place>, make: Make, caller: Caller) {
        // Another actor under its id would hide it, and hold up its timers.
        if self.env.setup.may_be_durable(id) {
            self.env.defer(|| drop(make));
            return self.reply(caller, Err(crate::Error::AlreadyExists(id)));
        }
        let spawn = Box::new(Spawn::new(id, make, place, Some(caller)));
        // At once if it can be, so that a message sent next finds the actor.
        match self.env.home(id.get()) {
            home if home == self.env.port => self.home.on_claim(&mut self.env, spawn),
            home => self.env.post(home, Packet::Claim(spawn)),
        }
        self.settle();
    }

    /// Ends an actor's run. Its events come first, so that its flush covers what they send.
    #[inline(never)]
    pub(super) fn leave(&mut self, slot: u32) {
        self.settle();
        if self.actors.leave(&mut self.env, slot) {
            self.advance_flush(slot);
        }
    }

    /// Never waits for a marker: two frozen actors would wait for each other.
    pub(super) fn advance_flush(&mut self, slot: u32) {
        self.unstage();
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
                self.actors.note_links(source, self.env.letter_link(to))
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
        let id = actor.id;
        let members_changed = actor.view_revision != self.env.view().revision;
        let slot = self.actors.arrive(&mut self.env, actor);
        self.settle();
        if members_changed || matches!(arrival, Arrival::FromRemote) {
            self.catch_up(slot, members_changed, true);
        }
        self.actors.finish_move(&mut self.env, slot, arrival);
        // No sender may have to look it up, which is when the others are reminded.
        if let Some(order) = self.sessions.session_reminder(&self.env, id) {
            self.env.emit(Event::Send(id, order.envelope(None)));
        }
    }

    pub(super) fn catch_up(&mut self, slot: u32, some_ended: bool, some_joined: bool) {
        self.act_for(slot, |actors, env| actors.catch_up(env, slot, some_ended, some_joined));
    }

    /// In the actor's name, so that its flush covers what `step` sends. One that may have lost
    /// its id catches up when it is reclaimed.
    pub(super) fn act_for(&mut self, slot: u32, step: impl FnOnce(&mut Actors, &mut Env)) {
        if self.env.members.lease.ticket.is_none() || self.actors.is_dormant(&self.env, slot) {
            return;
        }
        let running = (self.env.current, self.env.written);
        (self.env.current, self.env.written) = (slot, 0);
        step(&mut self.actors, &mut self.env);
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

/// The session that follows an actor, and the replies and pushes that go after it.
impl Core {
    /// Notes where `count` requests of the session have gone.
    #[inline(never)]
    pub(super) fn note_forwarded(&mut self, key: Key, count: u32) {
        let at = self.sessions.bound(key).and_then(|id| self.address(id));
        self.sessions.note_forwarded(&mut self.env, key, count, at);
    }

    pub(super) fn on_session_flushed(&mut self, then: AfterFlush) {
        match then {
            AfterFlush::Move(key) => {
                let at = self.sessions.bound(key).and_then(|id| self.address(id));
                self.sessions.begin_move(&mut self.env, key, at);
            }
            AfterFlush::EndVisit(anchor) => self.sessions.end_visit(&mut self.env, anchor),
        }
    }

    /// The session under its address on this shard, if the running actor may write to it there.
    #[inline]
    pub(super) fn shortcut(&mut self, session: SessionRef) -> Option<SessionRef> {
        let actor = self.actors.current_key(&self.env)?;
        let key = self.sessions.shortcut(actor, |_, anchor| anchor == session)?;
        Some(self.env.session_ref(key))
    }

    /// For the answer to a visitor's call, which is `call` on `shard`. `detoured` is its key for others.
    #[inline(never)]
    pub(super) fn pass_answer_on(
        &mut self,
        (shard, call): (usize, Key),
        detoured: Key,
        retried: bool,
        answer: Answer,
    ) {
        let reply = |call, answer| Packet::Reply { call, retried, client: true, answer };
        if shard != self.env.port.shard() {
            return self.env.post(self.env.local(shard), reply(call, answer));
        }
        let (session, actor) = (self.calls.session_of(call), self.actors.current_key(&self.env));
        let is_direct =
            |actor| self.sessions.shortcut(actor, |key, _| Some(key) == session).is_some();
        let anchor = session.filter(|_| !actor.is_some_and(is_direct));
        match (anchor.and_then(|session| self.sessions.anchor(session)), answer) {
            (Some(anchor), answer) => {
                self.env.note("a reply by way of its session's anchor");
                self.env.post(anchor, reply(detoured, answer))
            }
            (None, Ok(value)) => self.end_client_call(call, retried, value),
            (None, error) => self.end_call(call, retried, error),
        }
    }
}
