//! A move between shards: freeze, flush, seal, commit.

use super::resident::Extras;
use super::{State, Status};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::{Caller, Core, Envelope, Order, Packet, Phase, Port, Time, after};
use crate::{ActorId, Error, Place};

/// A move from its freeze on.
pub(super) struct Journey {
    to: Port,
    caller: Option<Caller>,
    frozen_at: Time,
    deadline: AlarmKey,
}

/// An actor between two shards.
pub struct Traveller {
    pub id: ActorId,
    state: Box<dyn State>,
    mailbox: Vec<Envelope>,
    mailbox_closed: bool,
    extras: Box<Extras>,
    journey: Journey,
}

impl Traveller {
    /// Its unhandled messages, when no shard is left to receive it.
    pub fn into_mailbox(self) -> Vec<Envelope> {
        self.mailbox
    }
}

impl Core {
    /// Freezes the actor. The flush begins when its run ends.
    pub(super) fn begin_move(&mut self, slot: u32, place: Place, caller: Option<Caller>) {
        if place.shard >= self.config().shards {
            return self.acknowledge(caller, Err(Error::MoveFailed("there is no such shard")));
        } else if place.shard == self.port.shard() {
            return self.acknowledge(caller, Ok(()));
        } else if self.shutdown.phase >= Phase::Settle {
            return self.acknowledge(caller, Err(Error::ShuttingDown));
        }
        let due = after(self.now, self.config().move_timeout);
        let deadline = self.alarms.set(due, Alarm::MoveDeadline(slot));
        let journey = Journey { to: Port::new(place.shard), caller, frozen_at: self.now, deadline };
        let actor = &mut self.actors[slot];
        actor.extras().journey = Some(journey);
        actor.status = Status::Frozen;
    }

    /// Before the seal nothing has changed, so the actor just goes on.
    pub(in crate::protocol) fn give_up_move(&mut self, slot: u32) {
        self.cancel_move(
            slot,
            Error::MoveFailed("its own messages had not arrived by `move_timeout`"),
        );
    }

    fn cancel_move(&mut self, slot: u32, error: Error) {
        let journey = self.actors[slot].extras().journey.take().expect("the actor is moving");
        self.alarms.cancel(Some(journey.deadline));
        self.counters.failed_moves += 1;
        self.note("a move that gave up");
        self.acknowledge(journey.caller, Err(error));
        self.resume(slot);
    }

    /// All that the frozen actor sent has arrived.
    pub(in crate::protocol) fn depart(&mut self, slot: u32) {
        if self.actors[slot].extras().journey.is_none() {
            self.retire(slot);
        } else if self.shutdown.phase >= Phase::Settle {
            self.cancel_move(slot, Error::ShuttingDown);
        } else {
            self.seal(slot);
        }
    }

    fn seal(&mut self, slot: u32) {
        self.disarm(slot);
        let key = self.actors.key_at(slot).expect("the actor is here");
        let mut actor = self.actors.remove(key).expect("the actor is here");
        let mut extras = actor.extras.expect("they hold the journey");
        let journey = extras.journey.take().expect("the actor is moving");
        self.alarms.cancel(Some(journey.deadline));
        let to = journey.to;
        let traveller = Traveller {
            id: actor.id,
            state: actor.state.expect("a frozen actor has its state"),
            mailbox: self.mail.drain(&mut actor.mailbox),
            mailbox_closed: actor.mailbox_closed,
            extras,
            journey,
        };
        self.post(to, Packet::Arrive(Box::new(traveller)));
    }

    pub(in crate::protocol) fn on_arrive(&mut self, traveller: Traveller) {
        let Traveller { id, state, mailbox, mailbox_closed, extras, journey } = traveller;
        let slot = self.settle_in(id, Some(state));
        let actor = &mut self.actors[slot];
        (actor.extras, actor.mailbox_closed) = (Some(extras), mailbox_closed);
        for envelope in mailbox {
            self.enqueue(slot, envelope);
        }
        self.order_first(slot, Order::Moved);
        self.arm_timers(slot);
        self.arm_idle(slot);
        self.stop_if_shutting_down(slot);
        self.counters.moves += 1;
        self.migration.record(self.now.saturating_sub(journey.frozen_at), 1);
        self.acknowledge(journey.caller, Ok(()));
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
