//! Hearing, once, that another actor has stopped. Both ends keep the watch, so both can move.

use super::{Step, StopReason};
use crate::protocol::tasks::Job;
use crate::protocol::{Core, Limit, Order, Parcel, Token};
use crate::{ActorId, Error};

/// Tells a watcher that an actor has stopped. See [`Context::watch`](crate::Context::watch).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stopped {
    /// The actor.
    pub id: ActorId,
    /// Why.
    pub reason: StopReason,
}

pub(super) struct Watch {
    /// Tells this watch from an earlier one of the same id, whose notice may be in flight.
    pub token: Token,
    pub wrap: fn(Stopped) -> Parcel,
}

impl Core {
    /// Has the running actor watch `target`, unless it already does.
    pub fn watch(&mut self, target: ActorId, wrap: fn(Stopped) -> Parcel) -> Result<(), Error> {
        let slot = self.current_key().ok_or(Error::ShuttingDown)?.index;
        let watching = &self.actors[slot].extras().watching;
        if watching.contains_key(&target) {
            return Ok(());
        } else if watching.len() >= self.setup.config.max_per_actor {
            return Err(Error::Overloaded("max_per_actor"));
        }
        let ticket = self.reserve(target, 0, Limit::Backlog)?;
        let (token, watcher) = (self.token(), self.actors[slot].id);
        self.actors[slot].extras().watching.insert(target, Watch { token, wrap });
        self.watches += 1;
        self.dispatch(target, ticket, Order::Watch { watcher, token }.envelope(None));
        Ok(())
    }

    pub fn unwatch(&mut self, target: ActorId) {
        if let Some(key) = self.current_key()
            && let Some(watch) = self.actors[key.index].extras().watching.remove(&target)
        {
            self.watches -= 1;
            self.send_order(target, Order::Unwatch(watch.token));
        }
    }

    /// A watcher does not know where its targets are, so after a node's end it asks them all.
    pub(in crate::protocol) fn confirm_watches(&mut self, slot: u32) {
        let watcher = self.actors[slot].id;
        let watches: Vec<_> =
            self.actors[slot].extras().watching.iter().map(|(&id, w)| (id, w.token)).collect();
        for (target, token) in watches {
            self.send_order(target, Order::ConfirmWatch { watcher, token });
        }
    }

    pub(super) fn unwatch_all(&mut self, slot: u32) {
        for (target, watch) in std::mem::take(&mut self.actors[slot].extras().watching) {
            self.watches -= 1;
            self.send_order(target, Order::Unwatch(watch.token));
        }
    }

    pub(super) fn on_notice(
        &mut self,
        slot: u32,
        id: ActorId,
        token: Token,
        reason: StopReason,
    ) -> Step {
        let watching = &mut self.actors[slot].extras().watching;
        match watching.get(&id) {
            Some(&Watch { token: current, wrap }) if current == token => {
                watching.remove(&id);
                self.watches -= 1;
                self.touch(slot);
                Step::Handle(wrap(Stopped { id, reason }), Job::Message)
            }
            _ => Step::Done,
        }
    }
}
