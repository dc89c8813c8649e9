//! From a claimed id to an actor that handles messages.

use super::StopReason;
use crate::protocol::incidents::Incident;
use crate::protocol::{Caller, Core, Fresh, Make, Order, Packet, SessionRef, guarded};
use crate::{ActorId, Error, Place};
use std::sync::Arc;

pub struct Birth {
    pub id: ActorId,
    pub make: Make,
    pub place: Option<Place>,
    pub caller: Option<Caller>,
    /// The session that is already bound to the id, with its serial.
    pub session: Option<(SessionRef, u64)>,
    pub epoch: u64,
}

impl Birth {
    pub fn new(id: ActorId, make: Make, place: Option<Place>, caller: Option<Caller>) -> Self {
        Self { id, make, place, caller, session: None, epoch: 0 }
    }
}

impl Core {
    /// Starts an actor, and answers `caller` when its `started` hook has ended.
    pub fn spawn(&mut self, id: ActorId, place: Option<Place>, make: Make, caller: Caller) {
        let birth = Box::new(Birth::new(id, make, place, Some(caller)));
        // At once if it can be, so that a message sent next finds the actor.
        match self.home(id.get()) {
            home if home == self.port => self.on_claim(birth),
            home => self.post(home, Packet::Claim(birth)),
        }
    }

    /// Where the actor must move once it has started, since its factory cannot cross nodes.
    fn onward(&self, birth: &Birth) -> Option<Place> {
        let other_node =
            birth.place.filter(|place| place.node.is_some_and(|node| node != self.node()));
        other_node.or((!self.hosts_actors()).then_some(Place::ELSEWHERE))
    }

    /// The shard of this node that was asked for.
    pub(in crate::protocol) fn first_shard(&self, birth: &Birth) -> Option<usize> {
        birth.place.filter(|place| place.node.is_none_or(|node| node == self.node()))?.shard
    }

    pub(in crate::protocol) fn install(&mut self, birth: Birth) {
        let (onward, mut caller) = (self.onward(&birth), birth.caller);
        let slot = self.settle_in(birth.id);
        self.set_epoch(slot, birth.epoch);
        let starter = caller.take_if(|_| onward.is_none());
        self.enqueue(slot, Order::Start(Fresh(Some(birth.make))).envelope(starter));
        if let Some(place) = onward {
            self.enqueue(slot, Order::Move(place).envelope(caller));
        }
        if let Some((session, serial)) = birth.session {
            self.enqueue(slot, Order::SessionOpened { session, serial }.envelope(None));
        }
        self.stop_if_shutting_down(slot);
    }

    pub(in crate::protocol) fn on_started(&mut self, slot: u32, caller: Option<Caller>) {
        self.end_restart(slot);
        let actor = &self.actors[slot];
        // Otherwise its mailbox would activate it again and again.
        if actor.is_stopping_itself() {
            return self.fail_start(slot, caller, "it stopped itself while starting".into());
        }
        if let Ok(Some(timeout)) = guarded(|| actor.state.as_ref()?.idle_timeout()) {
            self.stop_when_idle(slot, timeout);
        }
        self.acknowledge(caller, Ok(()));
    }

    /// Removes an actor that never started. Its `stopped` hook does not run.
    pub(in crate::protocol) fn fail_start(
        &mut self,
        slot: u32,
        caller: Option<Caller>,
        cause: Arc<str>,
    ) {
        self.note("a failed start");
        let actor = &self.actors[slot];
        self.log_actor(Incident::FailedStart(actor.type_name()), actor.id, &cause);
        self.begin_stop(slot, StopReason::StartFailed, None);
        let stopping = self.actors[slot].extras().stopping.as_mut().expect("just set");
        stopping.failed_start = Some((caller, Error::StartFailed(cause)));
        self.end_stop(slot, Ok(()));
    }
}
