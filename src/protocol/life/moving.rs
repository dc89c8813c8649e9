//! A move between shards: freeze, flush, seal, commit.

use super::resident::Extras;
use super::{Evacuation, State, Status};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::cluster::{Emigration, MemberId};
use crate::protocol::{Caller, Core, Envelope, Order, Packet, Phase, Time, after};
use crate::{ActorId, Error, Place};

/// A move from its freeze on.
pub struct OpenMove {
    pub member: MemberId,
    pub shard: Option<usize>,
    caller: Option<Caller>,
    /// It is a drain's.
    pub evacuation: Option<Evacuation>,
    frozen_at: Time,
    deadline: AlarmKey,
}

/// An actor between two shards.
pub struct MovingActor {
    pub id: ActorId,
    pub(super) state: Box<dyn State>,
    pub(super) mailbox: Vec<Envelope>,
    pub(super) mailbox_closed: bool,
    pub(super) extras: Box<Extras>,
    pub epoch: u64,
    /// The members that its watches, groups and session have been checked against.
    pub(super) view_revision: u64,
    /// Members up to this one have been told of its groups.
    pub(super) newest_member: MemberId,
}

/// How a moving actor comes to a shard.
pub enum Arrival {
    Moved(OpenMove),
    /// Its move ends on the node that it left.
    FromRemote,
    /// Back from a move to another node that failed.
    Returned(OpenMove, Error),
}

impl MovingActor {
    /// Its unhandled messages, when no shard is left to receive it.
    pub fn into_messages(self) -> Vec<(ActorId, Envelope)> {
        self.mailbox.into_iter().map(|envelope| (self.id, envelope)).collect()
    }

    /// The calls that travel with it.
    pub fn callers(&self) -> impl Iterator<Item = Caller> {
        self.extras.orders.iter().chain(&self.mailbox).filter_map(|envelope| envelope.caller)
    }
}

impl Core {
    /// Freezes the actor. The flush begins when its run ends. After an error, `caller` still waits.
    pub(super) fn begin_move(
        &mut self,
        slot: u32,
        place: Place,
        caller: Option<Caller>,
    ) -> Result<(), Error> {
        match self.destination(self.actors[slot].id, place)? {
            Some(destination) => self.freeze(slot, destination, caller, None),
            None => self.acknowledge(caller, Ok(())),
        }
        Ok(())
    }

    pub(super) fn freeze(
        &mut self,
        slot: u32,
        (member, shard): (MemberId, Option<usize>),
        caller: Option<Caller>,
        evacuation: Option<Evacuation>,
    ) {
        let patience = self.config().move_timeout * evacuation.map_or(1, Evacuation::patience);
        let deadline = self.alarms.set(after(self.now, patience), Alarm::MoveDeadline(slot));
        let open_move =
            OpenMove { member, shard, caller, evacuation, frozen_at: self.now, deadline };
        let actor = &mut self.actors[slot];
        actor.extras().open_move = Some(open_move);
        actor.status = Status::Frozen;
    }

    /// `None` if the actor is there already.
    fn destination(
        &self,
        id: ActorId,
        place: Place,
    ) -> Result<Option<(MemberId, Option<usize>)>, Error> {
        let here = self.port.member();
        let member = match place.node.filter(|&node| node != self.node()) {
            Some(node) => {
                self.member_numbered(node).ok_or(Error::MoveFailed("that node is not a member"))?
            }
            None if place == Place::ELSEWHERE && !self.hosts_actors() => self.choose_host(id)?,
            None => here,
        };
        if member == here && place.shard.is_some_and(|shard| shard >= self.config().shards) {
            Err(Error::MoveFailed("there is no such shard"))
        } else if member == here && place.shard.is_none_or(|shard| shard == self.port.shard()) {
            Ok(None)
        } else if self.phase() >= Phase::Settle {
            Err(Error::ShuttingDown)
        } else {
            Ok(Some((member, place.shard)))
        }
    }

    /// Before the seal nothing has changed, so the actor just goes on.
    pub(in crate::protocol) fn give_up_move(&mut self, slot: u32) {
        self.cancel_move(
            slot,
            Error::MoveFailed("its own messages had not arrived by `move_timeout`"),
        );
    }

    fn cancel_move(&mut self, slot: u32, error: Error) {
        let open_move = self.actors[slot].extras().open_move.take().expect("the actor is moving");
        self.alarms.cancel(Some(open_move.deadline));
        self.note("a move that gave up");
        self.fail_move(slot, &open_move, error);
        self.resume(slot);
    }

    fn fail_move(&mut self, slot: u32, open_move: &OpenMove, error: Error) {
        self.counters.failed_moves += 1;
        self.acknowledge(open_move.caller, Err(error.clone()));
        if open_move.evacuation.is_some() {
            self.fail_evacuation(slot, &error);
        }
        self.order_first(slot, Order::MoveFailed(Box::new(error)));
    }

    /// All that the frozen actor sent has arrived.
    pub(in crate::protocol) fn depart(&mut self, slot: u32) {
        let Some(member) =
            self.actors[slot].extras().open_move.as_ref().map(|open_move| open_move.member)
        else {
            return self.retire(slot);
        };
        if self.phase() >= Phase::Settle {
            return self.cancel_move(slot, Error::ShuttingDown);
        } else if member == self.port.member() {
            let (moving_actor, open_move) = self.seal(slot);
            let to = self.local(open_move.shard.expect("a move within a node names its shard"));
            return self
                .post(to, Packet::Arrive(Box::new((moving_actor, Arrival::Moved(open_move)))));
        }
        match self.encode_for_move(slot) {
            Ok(encoded) => {
                let ((moving_actor, open_move), from) = (self.seal(slot), self.port);
                let home = self.home(moving_actor.id.get());
                self.post(
                    home,
                    Packet::Emigration(Box::new(Emigration {
                        moving_actor,
                        open_move,
                        from,
                        encoded,
                    })),
                );
            }
            Err(error) => self.cancel_move(slot, error),
        }
    }

    /// Retires the address.
    fn seal(&mut self, slot: u32) -> (MovingActor, OpenMove) {
        self.disarm(slot);
        let key = self.actors.key_at(slot).expect("the actor is here");
        let mut actor = self.actors.remove(key).expect("the actor is here");
        self.watches -= actor.watches();
        let mut extras = actor.extras.expect("they hold the move");
        let open_move = extras.open_move.take().expect("the actor is moving");
        self.alarms.cancel(Some(open_move.deadline));
        let moving_actor = MovingActor {
            id: actor.id,
            state: actor.state.expect("a frozen actor has its state"),
            mailbox: self.mail.drain(&mut actor.mailbox),
            mailbox_closed: actor.mailbox_closed,
            extras,
            epoch: self.epoch_of(slot),
            view_revision: self.view_revision(),
            newest_member: self.newest_member(),
        };
        (moving_actor, open_move)
    }

    pub(in crate::protocol) fn on_arrive(&mut self, moving_actor: MovingActor, arrival: Arrival) {
        // This shard could not tell a member that it has yet to hear of when the actor leaves a group.
        if moving_actor.newest_member > self.newest_member()
            && !moving_actor.extras.groups.is_empty()
        {
            return self.after_next_view(Packet::Arrive(Box::new((moving_actor, arrival))));
        }
        let MovingActor {
            id, state, mailbox, mailbox_closed, extras, epoch, view_revision, ..
        } = moving_actor;
        let slot = self.settle_in(id);
        self.note_type(slot, &*state);
        self.set_epoch(slot, epoch);
        let actor = &mut self.actors[slot];
        (actor.state, actor.extras) = (Some(state), Some(extras));
        actor.mailbox_closed = mailbox_closed;
        self.watches += actor.watches();
        if actor.postponed().is_some() {
            self.poll_postponed(slot);
        }
        for envelope in mailbox {
            self.enqueue(slot, envelope);
        }
        self.arm_timers(slot);
        self.arm_idle(slot);
        let members_changed = view_revision != self.view_revision();
        if members_changed || matches!(arrival, Arrival::FromRemote) {
            self.catch_up(slot, members_changed, true);
        }
        self.stop_if_shutting_down(slot);
        match arrival {
            Arrival::Moved(open_move) => self.commit_move(&open_move),
            Arrival::FromRemote => {}
            Arrival::Returned(open_move, error) => return self.fail_move(slot, &open_move, error),
        }
        self.order_first(slot, Order::Moved);
    }

    pub(in crate::protocol) fn commit_move(&mut self, open_move: &OpenMove) {
        self.counters.moves += 1;
        self.migration.record(self.now.saturating_sub(open_move.frozen_at), 1);
        self.acknowledge(open_move.caller, Ok(()));
    }

    /// Cancels the alarms that name this slot.
    pub(super) fn disarm(&mut self, slot: u32) {
        let extras = self.actors[slot].extras();
        self.alarms.cancel(extras.idle.as_mut().and_then(|idle| idle.alarm.take()));
        for timer in extras.timers.values_mut() {
            self.alarms.cancel(timer.alarm.take());
        }
    }
}
