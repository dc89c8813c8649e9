//! A move between shards: freeze, flush, seal, commit.

use super::slot::ActorStatus;
use super::{Actors, background, following};
use crate::protocol::data::{
    Arrival, Caller, Departure, DurableRecord, EncodedState, Evacuation, MemberId, MovingActor,
    OpenMove, Order, Packet, after,
};
use crate::protocol::env::{Alarm, Env, Event, Phase};

use crate::protocol::link::{TOO_LARGE, TOO_LARGE_THERE};
use crate::{ActorId, Error, Place, Result};
use bytes::Bytes;

/// Room for the length before each message of a mailbox, and for their number.
const LENGTH_BYTES: usize = 10;

/// A node, and a shard of it if that matters.
type Destination = (MemberId, Option<usize>);

impl Actors {
    pub fn epoch(&self, slot: u32) -> u64 {
        self.epochs.get(slot as usize).copied().unwrap_or(0)
    }

    /// An actor whose factory has yet to run is taken to be portable.
    pub(super) fn is_portable(&self, slot: u32) -> bool {
        self.not_portable.get(slot as usize) == Some(&false)
    }

    /// The flush begins when its run ends.
    pub(super) fn freeze(
        &mut self,
        env: &mut Env,
        slot: u32,
        (member, shard): Destination,
        caller: Option<Caller>,
        evacuation: Option<Evacuation>,
    ) {
        let patience = env.config().move_timeout * evacuation.map_or(1, Evacuation::patience);
        let deadline = env.alarms.set(after(env.now, patience), Alarm::MoveDeadline(slot));
        let open_move =
            OpenMove { member, shard, caller, evacuation, frozen_at: env.now, deadline };
        let actor = &mut self.slots[slot];
        actor.extras().open_move = Some(open_move);
        actor.status = ActorStatus::Frozen;
    }

    /// `None` if the actor is there already.
    pub(super) fn resolve(env: &Env, id: ActorId, place: Place) -> Result<Option<Destination>> {
        let here = env.port.member();
        let member = match place.node.filter(|&node| node != env.node()) {
            Some(node) => {
                env.member_numbered(node).ok_or(Error::MoveFailed("that node is not a member"))?
            }
            None if place == Place::ELSEWHERE && !env.hosts_actors() => env.choose_host(id)?,
            None => here,
        };
        if member == here && place.shard.is_some_and(|shard| shard >= env.config().shards) {
            Err(Error::MoveFailed("there is no such shard"))
        } else if member == here && place.shard.is_none_or(|shard| shard == env.port.shard()) {
            Ok(None)
        } else if env.phase() >= Phase::Settle {
            Err(Error::ShuttingDown)
        } else {
            Ok(Some((member, place.shard)))
        }
    }

    /// Before the seal nothing has changed, so the actor just goes on.
    pub fn give_up_move(&mut self, env: &mut Env, slot: u32) {
        let cause = match self.slots[slot].record().is_none_or(DurableRecord::is_settled) {
            true => "its own messages had not arrived by `move_timeout`",
            false => "its changes had not been committed by `move_timeout`",
        };
        self.cancel_move(env, slot, Error::MoveFailed(cause));
    }

    pub(super) fn cancel_move(&mut self, env: &mut Env, slot: u32, error: Error) {
        let open_move = self.slots[slot].extras().open_move.take().expect("the actor is moving");
        env.alarms.cancel(Some(open_move.deadline));
        env.note("a move that gave up");
        self.slots[slot].extras().encoded = None;
        self.fail_move(env, slot, &open_move, error);
        self.resume(env, slot);
    }

    fn fail_move(&mut self, env: &mut Env, slot: u32, open_move: &OpenMove, error: Error) {
        env.counters.failed_moves += 1;
        self.rests.on_failed_move(slot, env.now, &error);
        env.acknowledge(open_move.caller, Err(error.clone()));
        if open_move.evacuation.is_some() {
            self.fail_evacuation(env, slot, &error);
        }
        self.order_first(slot, Order::MoveFailed(Box::new(error)));
    }

    pub fn is_frozen(&self, slot: u32) -> bool {
        self.slots[slot].status == ActorStatus::Frozen
    }

    /// The links within the node that a frozen actor must fence next, unless it waits for fences.
    pub fn take_written(&mut self, env: &Env, slot: u32) -> Option<u64> {
        let actor = &mut self.slots[slot];
        // Fences of a move that gave up still count, since their links are no longer in `written`.
        if actor.status != ActorStatus::Frozen
            || actor.extras().fencing
            || actor.record().is_some_and(|record| !record.is_settled())
        {
            return None;
        }
        // The actor itself goes behind all that it wrote to its new shard. The link stays noted, since the
        // move may yet be given up.
        let is_local = |it: &&OpenMove| it.member == env.port.member();
        let to = actor.extras().open_move.as_ref().filter(is_local).and_then(|it| it.shard);
        let to = to.filter(|_| !env.may_bounce(actor.written.into()));
        let spared = actor.written & to.map_or(0, |shard| 1 << shard);
        let near = std::mem::replace(&mut actor.written, spared) ^ spared;
        let far = self.written_far.get_mut(slot as usize).map_or(0, std::mem::take);
        let existing = u64::MAX >> 64_usize.saturating_sub(env.config().shards);
        Some((u64::from(far) << 32 | u64::from(near)) & existing)
    }

    pub fn set_fencing(&mut self, slot: u32, fencing: bool) {
        self.slots[slot].extras().fencing = fencing;
    }

    /// All that the frozen actor sent has arrived.
    pub fn depart(&mut self, env: &mut Env, slot: u32) {
        let Some(OpenMove { member, .. }) = self.slots[slot].extras().open_move else {
            return self.retire(env, slot);
        };
        if env.phase() >= Phase::Settle {
            return self.cancel_move(env, slot, Error::ShuttingDown);
        } else if member == env.port.member() {
            let (actor, open_move) = self.seal(env, slot);
            let to = env.local(open_move.shard.expect("a move within a node names its shard"));
            return env.post(to, Packet::Arrive(Box::new((actor, Arrival::Moved(open_move)))));
        }
        let (key, actor) = self.slots.at(slot).expect("the actor is here");
        let Some(state) = actor.encode_state(env, key) else { return };
        match state.and_then(|state| Ok([self.encode_for_move(env, slot, state.len())?, state])) {
            Ok(encoded) => {
                let ((actor, open_move), from) = (self.seal(env, slot), env.port);
                let home = env.home(actor.id.get());
                let leaving = Departure { actor, open_move, from, encoded };
                env.post(home, Packet::Departure(Box::new(leaving)));
            }
            Err(error) => self.cancel_move(env, slot, error),
        }
    }

    /// Returns the slot whose flush goes on.
    pub fn on_encoded(&mut self, env: &mut Env, encoded: Box<EncodedState>) -> Option<u32> {
        let (slot, Some(actor)) = (encoded.actor.index, self.slots.get_mut(encoded.actor)) else {
            env.defer(|| drop(encoded));
            return None;
        };
        actor.on_encoded(env, *encoded);
        Some(slot)
    }

    /// In a drain, the mailbox holds only what came after the order to leave. A message there that
    /// cannot cross fails, as it would a moment later, or steady traffic could keep the actor here.
    ///
    /// Gives all that comes before the state, which has `state_len` bytes.
    fn encode_for_move(&mut self, env: &mut Env, slot: u32, state_len: usize) -> Result<Bytes> {
        let encoded = self.encode_actor(env, slot, state_len, true);
        if encoded.is_ok() || !self.slots[slot].extras().is_evacuating() {
            return encoded;
        }
        let used = self.encode_actor(env, slot, state_len, false)?.len() + state_len + LENGTH_BYTES;
        let mut room = env.config().max_transfer_bytes.saturating_sub(used);
        let (id, mailbox) = (self.slots[slot].id, self.mail.drain(&mut self.slots[slot].mailbox));
        let mut refused = Vec::new();
        for envelope in mailbox {
            let bytes = env.schema().pack(&envelope.parcel, envelope.caller);
            match bytes
                .and_then(|bytes| room.checked_sub(bytes.len() + LENGTH_BYTES).ok_or(TOO_LARGE))
            {
                Ok(left) => room = left,
                Err(_) if envelope.is_order() => {}
                Err(error) => {
                    refused.push((envelope, error));
                    continue;
                }
            }
            self.enqueue(env, slot, envelope);
        }
        refused.into_iter().for_each(|(envelope, error)| env.fail(id, envelope, error));
        self.encode_actor(env, slot, state_len, true)
    }

    /// Changes nothing, so that the actor can go on if this fails.
    fn encode_actor(
        &self,
        env: &Env,
        slot: u32,
        state_len: usize,
        with_mailbox: bool,
    ) -> Result<Bytes> {
        let actor = &self.slots[slot];
        let state = actor.state.as_deref().expect("a frozen actor has its state");
        let extras = actor.extras.as_deref().expect("they hold the move");
        let mailbox =
            (self.mail.iter(&actor.mailbox).take_while(|_| with_mailbox), actor.mailbox_closed);

        let parts = (state, extras, self.rests.is_movable(slot));
        let bytes = env.schema().write_actor(parts, mailbox, env.view(), env.now)?;
        let (len, destination) = (bytes.len() + state_len, actor.destination(env));
        if len > env.config().max_transfer_bytes {
            Err(TOO_LARGE)
        } else if destination.is_some_and(|node| len > node.max_transfer_bytes) {
            Err(TOO_LARGE_THERE)
        } else {
            Ok(bytes.into())
        }
    }

    /// Retires the address.
    fn seal(&mut self, env: &mut Env, slot: u32) -> (MovingActor, OpenMove) {
        self.disarm(env, slot);
        background::end_all(self, env, slot);
        self.surplus -= following::surplus(self, slot);
        let (is_movable, mut actor) = (self.rests.is_movable(slot), self.remove(slot));
        if actor.uncounted > 0 && !actor.mailbox.is_empty() {
            env.note("uncounted messages that moved");
            env.emit(Event::Unhandled(actor.id, actor.uncounted));
        }
        self.watches -= actor.watches();
        let mut extras = actor.extras.expect("they hold the move");
        let open_move = extras.open_move.take().expect("the actor is moving");
        env.alarms.cancel(Some(open_move.deadline));
        let actor = MovingActor {
            id: actor.id,
            state: actor.state.expect("a frozen actor has its state"),
            mailbox: self.mail.drain(&mut actor.mailbox),
            mailbox_closed: actor.mailbox_closed,
            extras,
            is_movable,
            epoch: self.epoch(slot),
            view_revision: env.view().revision,
            newest_incarnation: env.view().newest,
        };
        (actor, open_move)
    }

    /// Gives it a slot. Go on with [`Actors::finish_move`].
    pub fn arrive(&mut self, env: &mut Env, arriving: MovingActor) -> u32 {
        let MovingActor { id, state, mailbox, mailbox_closed, extras, is_movable, epoch, .. } =
            arriving;
        let slot = self.settle_in(env, id, epoch);
        self.note_type(env, slot, &*state);
        if is_movable {
            self.rests.rest(slot, env.now);
        }
        if env.in_cluster() && !extras.groups.is_empty() {
            self.sociable.insert(slot);
        }
        let actor = &mut self.slots[slot];
        (actor.state, actor.extras) = (Some(state), Some(extras));
        actor.mailbox_closed = mailbox_closed;
        self.watches += actor.watches();
        if actor.postponed().is_some() {
            self.poll_postponed(env, slot);
        }
        mailbox.into_iter().for_each(|envelope| self.enqueue(env, slot, envelope));
        self.surplus += following::surplus(self, slot);
        self.arm_timers(env, slot);
        self.arm_idle(env, slot);
        slot
    }

    pub fn finish_move(&mut self, env: &mut Env, slot: u32, arrival: Arrival) {
        self.stop_if_shutting_down(env, slot);
        match arrival {
            Arrival::Moved(open_move) => env.commit_move(&open_move),
            Arrival::FromRemote => {}
            Arrival::Returned(open_move, error) => {
                return self.fail_move(env, slot, &open_move, error);
            }
        }
        self.order_first(slot, Order::Moved);
        // A durable actor crosses without its state.
        let state = self.slots[slot].state.as_deref().expect("it has just arrived");
        if state.actor_type() != (state as &dyn std::any::Any).type_id() {
            self.start_again(slot);
        }
    }

    /// Cancels the alarms that name this slot.
    pub(super) fn disarm(&mut self, env: &mut Env, slot: u32) {
        self.collect_stamp(slot);
        let extras = self.slots[slot].extras();
        env.alarms.cancel(extras.idle.as_mut().and_then(|idle| idle.alarm.take()));
        env.alarms.cancel(extras.durable.as_mut().and_then(|record| record.alarm.take()));
        for timer in extras.timers.values_mut() {
            env.alarms.cancel(timer.alarm.take());
        }
    }
}
