//! What a durable actor's own code does to its state and its timers.

use super::{Durability, drop_guarded};
use crate::protocol::data::{
    ActorName, DurableKind, DurableRecord, Order, Ownership, Parcel, Run, Shared, StoredTimer,
    TimerKey, Undo, WallTime,
};
use crate::protocol::env::Incident;
use crate::protocol::shard::Core;
use crate::{Error, Result};
use std::any::TypeId;
use std::sync::Arc;

/// With the serial of its copy, and its state.
pub type FactoryInput = (Arc<DurableKind>, u64, Option<ActorName>, Option<Shared>);

impl Durability<'_> {
    /// The running actor's slot and record, if it is durable.
    fn running(&mut self) -> Option<(u32, &mut DurableRecord)> {
        let slot = self.0.actors.current_key(&self.0.env)?.index;
        Some((slot, self.0.actors.record(slot)?))
    }

    /// What the running actor's factory needs.
    pub fn loaded(&mut self) -> Option<FactoryInput> {
        self.running()
            .map(|(_, it)| (it.kind.clone(), it.serial, it.name.clone(), it.state.clone()))
    }

    fn mark_dirty(&mut self, slot: u32) {
        let Core { env, actors, journal, .. } = self.0;
        let key = actors.key_at(slot).expect("the actor is here");
        let record = actors.record(slot).expect("the actor is durable");
        if record.dirty.is_none() && record.ended.is_none() {
            record.dirty = Some(env.now);
            if record.writing.is_none() {
                journal.on_dirty(key);
            }
        }
        env.holder = slot;
    }

    fn begin_change(&mut self, slot: u32) -> &mut DurableRecord {
        self.mark_dirty(slot);
        self.end_firing(slot);
        let record = self.record(slot);
        if record.undo.is_none() {
            let (state, held) = (record.state.clone(), record.held.len());
            record.undo = Some(Undo { state, timers: Vec::new(), held });
        }
        record
    }

    /// Lets go of the state, so that only a run's first update copies it. Go on with
    /// [`Durability::end_update`]. Returns false unless that copy of the actor is running.
    #[inline]
    pub fn begin_update(&mut self, copy: Ownership) -> bool {
        let slot = self.running().filter(|(_, record)| record.serial == copy.serial).map(|it| it.0);
        let Some(slot) = slot.filter(|&slot| self.0.actors.id(slot) == copy.id) else {
            return false;
        };
        self.begin_change(slot).state = None;
        true
    }

    /// Without a state the actor is deleted, and so are its timers.
    #[inline]
    pub fn end_update(&mut self, state: Option<Shared>) {
        let Some((slot, record)) = self.running() else { return };
        record.state = state;
        if record.state.is_none() {
            let keys: Vec<_> = record.timers.keys().copied().collect();
            keys.into_iter().for_each(|key| _ = record.put_timer(key, None));
            self.0.actors.arm_durable_timer(&mut self.0.env, slot);
        }
    }

    /// `route` is that of its message, and `name` the message's type.
    pub fn set_timer(
        &mut self,
        due: WallTime,
        timer: StoredTimer,
        (route, name): (TypeId, &'static str),
    ) -> Result<TimerKey> {
        let limit = self.0.env.config().max_per_actor;
        let is_known =
            |record: &DurableRecord| record.kind.timer_readers.iter().any(|it| it.1 == route);
        let Some((slot, record)) = self.running().filter(|(_, record)| is_known(record)) else {
            return Err(Error::NotDurable(name));
        };
        if record.timers.len() >= limit {
            return Err(Error::Overloaded("max_per_actor"));
        }
        let record = self.begin_change(slot);
        record.timers_made += 1;
        let key = TimerKey { due, owner: record.owner, number: record.timers_made };
        record.put_timer(key, Some(Arc::new(timer)));
        self.0.actors.arm_durable_timer(&mut self.0.env, slot);
        Ok(key)
    }

    pub fn cancel_timer(&mut self, key: TimerKey) -> bool {
        let is_set = |it: &DurableRecord| it.timers.contains_key(&key) && it.firing != Some(key);
        let Some((slot, _)) = self.running().filter(|(_, record)| is_set(record)) else {
            return false;
        };
        self.begin_change(slot).put_timer(key, None);
        self.0.actors.arm_durable_timer(&mut self.0.env, slot);
        true
    }

    /// The message of the first timer, if that is due.
    ///
    /// A plain handler's timer goes in the same write as all that the handler does. An async one may await
    /// before its change, so its timer stays until that change or its end.
    pub(in crate::protocol::shard) fn fire_timer(&mut self, slot: u32) -> Option<Parcel> {
        let (now, engine) = (self.0.env.wall_time(), self.0.env.setup.engine);
        let record = self.0.actors.record(slot).filter(|record| record.ended.is_none())?;
        record.is_tick_queued = false;
        let due = record.timers.first_key_value().filter(|(key, _)| key.due <= now);
        let message = match due.map(|(&key, timer)| (key, record.kind.read_timer(timer, engine))) {
            None => None,
            Some((key, Ok(message))) if matches!(message.meta().run, Run::Async(..)) => {
                (record.firing, record.is_tick_queued) = (Some(key), true);
                self.0.actors.order_first(slot, Order::DurableTick);
                Some(message)
            }
            Some((key, message)) => {
                record.firing = Some(key);
                self.end_firing(slot);
                // It has been read once, when it was set or loaded.
                message.inspect_err(|error| self.0.env.log(Incident::Unstorable, error)).ok()
            }
        };
        self.0.actors.arm_durable_timer(&mut self.0.env, slot);
        message
    }

    /// No panic brings the timer back, or it would fire for ever.
    pub(super) fn end_firing(&mut self, slot: u32) {
        let record = self.record(slot);
        if let Some(key) = record.firing.take() {
            drop_guarded(record.timers.remove(&key));
            self.mark_dirty(slot);
        }
    }
}
