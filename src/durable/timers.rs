//! Timers that are stored with their actor.

use super::kind::stored_type;
use crate::cluster::{Portable, stored};
use crate::hub::{current, find};
use crate::protocol::{Durability, StoredTimer, TimerKey, WallTime};
use crate::{Actor, Context, Error, Handles, Message};
use std::any::{TypeId, type_name};
use std::time::Duration;

/// Names a durable timer of one actor, also after a restart. It can be kept in the actor's state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct DurableTimer(TimerKey);

impl<A: Actor> Context<A> {
    /// Gives this durable actor `message` after `delay` by the wall clock, also if it has stopped or its
    /// process has died by then. The timer is committed with the state.
    ///
    /// It fails with [`Error::NotDurable`] unless `M` is named in
    /// [`DurableType::timer`](super::DurableType::timer).
    pub fn durable_after<M: Message + Portable, Via>(
        &mut self,
        delay: Duration,
        message: M,
    ) -> Result<DurableTimer, Error>
    where
        A: Handles<M, Via>,
    {
        let (hub, bytes) = (find(self.engine)?, stored::encode(&message)?);
        // One that cannot be read would keep the whole actor from loading.
        stored::decode::<M, M>(&bytes, self.engine)?;
        let timer = StoredTimer { kind: stored_type::<M>(), message: bytes.into() };
        let (wall_base, now) = hub.read_clocks();
        let due = now.saturating_add(delay.as_micros().try_into().unwrap_or(WallTime::MAX));
        let set = current::with(self.engine, (), |core, ()| {
            core.env.wall_base = wall_base;
            Durability(core).set_timer(due, timer, (TypeId::of::<(A, M)>(), type_name::<M>()))
        });
        set.map_err(|()| Error::ShuttingDown)?.map(DurableTimer)
    }

    /// Removes a durable timer, as a change of the state. Returns false if it has fired or was cancelled.
    pub fn cancel_durable(&mut self, timer: DurableTimer) -> bool {
        current::with(self.engine, (), |core, ()| Durability(core).cancel_timer(timer.0))
            == Ok(true)
    }
}
