//! What an actor does with each of the engine's orders.

use super::{Event, StopReason};
use crate::protocol::tasks::Job;
use crate::protocol::{Caller, Core, Make, Order, Parcel, SessionRef};
use crate::{ActorId, Error};

/// The user's code that an order calls for.
pub enum Step {
    Done,
    Handle(Parcel, Job),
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
            Order::Start(fresh) => return Step::Start(fresh.0),
            Order::Stop(reason) => return self.obey_stop(slot, reason, caller),
            Order::Evacuate(to) => return self.evacuate(slot, to),
            Order::Moved => return self.end_move(slot, Event::Moved),
            Order::MoveFailed(error) => return self.end_move(slot, Event::MoveFailed(error)),
            Order::Tick(token) => return self.on_tick(slot, token),
            Order::Notice { target, token, reason } => {
                return self.on_notice(slot, target, token, reason);
            }
            Order::SessionOpened { session, serial } => {
                return self.attach_session(slot, session, serial);
            }
            Order::SessionRemains { .. } if self.session_of(slot).is_some() => {}
            Order::SessionRemains { session, serial } => {
                return self.attach_session(slot, session, serial);
            }
            Order::SessionClosed(session) => return self.detach_session(slot, session),
            Order::Move(place) => {
                if let Err(error) = self.begin_move(slot, place, caller) {
                    self.acknowledge(caller, Err(error.clone()));
                    return Step::Tell(Event::MoveFailed(Box::new(error)));
                }
            }
            Order::CloseMailbox => {
                let actor = &mut self.actors[slot];
                (actor.mailbox_closed, actor.special) = (true, true);
                self.acknowledge(caller, Ok(()));
            }
            Order::Marker { origin, total } => self.answer_marker(id, origin, total),
            Order::Watch { watcher, token } => {
                let known = self.actors[slot].extras().watchers.insert(token, watcher);
                self.watches += usize::from(known.is_none());
            }
            Order::ConfirmWatch { watcher, token } => {
                if !self.actors[slot].extras().watchers.contains_key(&token) {
                    self.send_order(
                        watcher,
                        Order::Notice { target: id, token, reason: StopReason::NotFound },
                    );
                }
            }
            Order::Unwatch(token) => {
                let known = self.actors[slot].extras().watchers.remove(&token);
                self.watches -= usize::from(known.is_some());
            }
        }
        Step::Done
    }

    fn end_move(&mut self, slot: u32, event: Event) -> Step {
        self.actors[slot].extras.take_if(|extras| extras.is_empty());
        Step::Tell(event)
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

    pub(in crate::protocol) fn own_orders(&self, slot: u32) -> usize {
        self.actors[slot].extras.as_ref().map_or(0, |extras| extras.orders.len())
    }

    /// For the orders after the first `earlier`, which `move_failed` has given. A move that fails at
    /// once would otherwise call that hook again and again, and the mailbox would never be reached.
    pub(in crate::protocol) fn put_moves_behind_mailbox(&mut self, slot: u32, earlier: usize) {
        let Some(extras) = &mut self.actors[slot].extras else { return };
        for order in extras.orders.split_off(earlier) {
            match order.parcel.get() {
                Some(Order::Move(_)) => self.enqueue(slot, order),
                _ => self.actors[slot].extras().orders.push_back(order),
            }
        }
    }

    /// The session that is bound to the running actor.
    pub fn current_session(&self) -> Option<SessionRef> {
        self.session_of(self.current_key()?.index)
    }

    pub(in crate::protocol) fn session_of(&self, slot: u32) -> Option<SessionRef> {
        self.actors[slot].extras.as_ref()?.session
    }

    /// Serials order the logins of one node. Between nodes, the later to arrive wins.
    fn attach_session(&mut self, slot: u32, session: SessionRef, serial: u64) -> Step {
        const NODES_REMEMBERED: usize = 4;
        let node = session.port.member();
        let dead = self.member_has_ended(node);
        let extras = self.actors[slot].extras();
        if dead || extras.logins.iter().any(|&(member, last)| member == node && serial <= last) {
            return Step::Done;
        }
        // The actor hears of the old session's end first, however late that news would have come.
        if let Some(old) = extras.session {
            if old.port.member() != node {
                self.replace_session(old);
            }
            self.order_first(slot, Order::SessionOpened { session, serial });
            return self.detach_session(slot, old);
        }
        extras.session = Some(session);
        extras.logins.retain(|login| login.0 != node);
        extras.logins.insert(0, (node, serial));
        extras.logins.truncate(NODES_REMEMBERED);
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
