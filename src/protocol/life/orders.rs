//! What an actor does with each of the engine's orders.

use super::{Event, StopReason};
use crate::protocol::{Caller, Core, Make, Order, Parcel, SessionRef};
use crate::{ActorId, Error};

/// The user's code that an order calls for.
pub enum Step {
    Done,
    Handle(Parcel),
    Start(Option<Make>),
    Stop(StopReason),
    Tell(Event),
}

impl Core {
    pub(in crate::protocol) fn obey(
        &mut self,
        slot: u32,
        order: Order,
        caller: Option<Caller>,
    ) -> Step {
        let id = self.actors[slot].id;
        match order {
            Order::Start(make) => return Step::Start(make),
            Order::Stop(reason) => return self.begin_stop(slot, reason, caller),
            Order::Moved => {
                self.actors[slot].extras.take_if(|extras| extras.is_empty());
                return Step::Tell(Event::Moved);
            }
            Order::Tick(token) => return self.on_tick(slot, token),
            Order::Notice { target, token, reason } => {
                return self.on_notice(slot, target, token, reason);
            }
            Order::SessionOpened { session, serial } => {
                return self.attach_session(slot, session, serial);
            }
            Order::SessionClosed(session) => return self.detach_session(slot, session),
            Order::Move(place) => self.begin_move(slot, place, caller),
            Order::CloseMailbox => {
                self.actors[slot].mailbox_closed = true;
                self.acknowledge(caller, Ok(()));
            }
            Order::Marker { origin, total } => self.answer_marker(id, origin, total),
            Order::Watch { watcher, token } => {
                self.actors[slot].extras().watchers.insert(token, watcher);
            }
            Order::Unwatch(token) => {
                self.actors[slot].extras().watchers.remove(&token);
            }
        }
        Step::Done
    }

    /// Has the running actor obey `order` once its handler ends, before its next message.
    pub fn order_self(&mut self, id: ActorId, order: Order, caller: Option<Caller>) {
        let limit = self.config().max_per_actor;
        let Some(key) = self.current_key() else {
            return self.acknowledge(caller, Err(Error::NotFound(id)));
        };
        let orders = &mut self.actors[key.index].extras().orders;
        if orders.len() >= limit && !matches!(order, Order::Stop(_)) {
            return self.acknowledge(caller, Err(Error::Overloaded("max_per_actor")));
        }
        orders.push_back(order.envelope(caller));
    }

    /// The session that is bound to the running actor.
    pub fn current_session(&self) -> Option<SessionRef> {
        self.actors.get(self.current_key()?)?.extras.as_ref()?.session
    }

    fn attach_session(&mut self, slot: u32, session: SessionRef, serial: u64) -> Step {
        let extras = self.actors[slot].extras();
        if serial <= extras.session_serial {
            return Step::Done;
        }
        // The actor hears of the old session's end first, however late that news would have come.
        if let Some(old) = extras.session {
            self.order_first(slot, Order::SessionOpened { session, serial });
            return self.detach_session(slot, old);
        }
        (extras.session, extras.session_serial) = (Some(session), serial);
        Step::Tell(Event::SessionOpened(session))
    }

    fn detach_session(&mut self, slot: u32, session: SessionRef) -> Step {
        if self.actors[slot].extras().session.take_if(|bound| *bound == session).is_none() {
            return Step::Done;
        }
        self.touch(slot);
        Step::Tell(Event::SessionClosed(session))
    }
}
