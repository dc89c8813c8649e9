//! Stops an actor that has had no message for its `idle_timeout`.

use super::Actors;
use super::slot::ActorStatus;
use crate::protocol::data::{Idle, Order, Run, StopReason, after};
use crate::protocol::env::{Alarm, Env};
use std::time::Duration;

impl Actors {
    pub(super) fn stop_when_idle(&mut self, env: &mut Env, slot: u32, timeout: Duration) {
        // A shorter one could pass before the message that activated the actor arrives.
        let timeout = timeout.max(Duration::from_millis(1));
        let idle = Idle { timeout, since: env.now, alarm: None };
        let earlier = self.slots[slot].extras().idle.replace(idle);
        env.alarms.cancel(earlier.and_then(|idle| idle.alarm));
        self.arm_idle(env, slot);
    }

    /// Starts the idle period again.
    pub(super) fn touch(&mut self, env: &Env, slot: u32) {
        if let Some(idle) = self.slots[slot].extras.as_mut().and_then(|x| x.idle.as_mut()) {
            idle.since = env.now;
        }
    }

    pub(super) fn arm_idle(&mut self, env: &mut Env, slot: u32) {
        if let Some(idle) = &mut self.slots[slot].extras().idle {
            let due = Some(after(idle.since, idle.timeout)).filter(|&due| due > env.now);
            let due = due.unwrap_or(after(env.now, idle.timeout));
            let earlier = idle.alarm.replace(env.alarms.set(due, Alarm::Idle(slot)));
            env.alarms.cancel(earlier);
        }
    }

    /// The actor may be busy with a repeating timer whenever this is asked, so the order is judged
    /// again when its turn comes. Returns whether it gave the order.
    pub fn check_idle(&mut self, env: &mut Env, slot: u32) -> bool {
        let actor = &self.slots[slot];
        let settled =
            actor.status != ActorStatus::Frozen && !actor.is_stopping() && !actor.has_orders();
        if settled && self.is_idle(env, slot) {
            let actor = &mut self.slots[slot];
            actor.extras().orders.push_back(Order::Stop(StopReason::Idle).envelope(None));
            if actor.status == ActorStatus::Idle {
                self.resume(env, slot);
            }
            return true;
        }
        self.arm_idle(env, slot);
        false
    }

    /// Keeps a wave of idle stops from filling the queue of blocking jobs with its saves.
    pub(super) fn defer_idle_stop(&mut self, env: &mut Env, slot: u32) -> bool {
        let share = env.config().blocking_queue / env.config().shards / 4;
        let waits = self.running_hooks >= share.clamp(16, 1024) as u64;
        if waits {
            self.deferred_idle_stops.extend(self.slots.key_at(slot));
            self.arm_idle(env, slot);
        }
        waits
    }

    /// A `stopped` hook has ended, so the next may begin.
    pub(super) fn resume_idle_stops(&mut self, env: &mut Env) {
        while let Some(key) = self.deferred_idle_stops.pop_first()
            && !(self.slots.get(key).is_some() && self.check_idle(env, key.index))
        {}
    }

    pub(super) fn is_idle(&self, env: &Env, slot: u32) -> bool {
        let actor = &self.slots[slot];
        let Some(extras) = actor.extras.as_deref() else { return false };
        let mut mailbox = self.mail.iter(&actor.mailbox).map(|envelope| &envelope.parcel);
        extras.idle.as_ref().is_some_and(|idle| after(idle.since, idle.timeout) <= env.now)
            && extras.session.is_none()
            && extras.timers.values().all(|timer| timer.repeat.is_some())
            && !self.owes_reply(env, slot)
            && mailbox.all(|next| next.meta().quiet && matches!(next.meta().run, Run::Order))
    }
}
