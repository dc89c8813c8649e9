//! Stops an actor that has had no message for its `idle_timeout`.

use super::{Status, StopReason};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::{Core, Order, Run, Time, after};
use std::time::Duration;

pub(super) struct Idle {
    pub timeout: Duration,
    pub since: Time,
    pub alarm: Option<AlarmKey>,
}

impl Core {
    pub(super) fn stop_when_idle(&mut self, slot: u32, timeout: Duration) {
        // A shorter one could pass before the message that activated the actor arrives.
        let timeout = timeout.max(Duration::from_millis(1));
        let idle = Idle { timeout, since: self.now, alarm: None };
        let earlier = self.actors[slot].extras().idle.replace(idle);
        self.alarms.cancel(earlier.and_then(|idle| idle.alarm));
        self.arm_idle(slot);
    }

    /// Starts the idle period again.
    pub(in crate::protocol) fn touch(&mut self, slot: u32) {
        if let Some(idle) = self.actors[slot].extras.as_mut().and_then(|x| x.idle.as_mut()) {
            idle.since = self.now;
        }
    }

    pub(super) fn arm_idle(&mut self, slot: u32) {
        if let Some(idle) = &mut self.actors[slot].extras().idle {
            let due = Some(after(idle.since, idle.timeout)).filter(|&due| due > self.now);
            let due = due.unwrap_or(after(self.now, idle.timeout));
            let earlier = idle.alarm.replace(self.alarms.set(due, Alarm::Idle(slot)));
            self.alarms.cancel(earlier);
        }
    }

    /// The actor may be busy with a repeating timer whenever this is asked, so the order is judged
    /// again when its turn comes. Returns whether it gave the order.
    pub(in crate::protocol) fn check_idle(&mut self, slot: u32) -> bool {
        let actor = &self.actors[slot];
        let settled = actor.status != Status::Frozen && !actor.is_stopping() && !actor.has_orders();
        if settled && self.is_idle(slot) {
            let actor = &mut self.actors[slot];
            actor.extras().orders.push_back(Order::Stop(StopReason::Idle).envelope(None));
            if actor.status == Status::Idle {
                self.resume(slot);
            }
            return true;
        }
        self.arm_idle(slot);
        false
    }

    /// Keeps a wave of idle stops from filling the queue of blocking jobs with its saves.
    pub(super) fn defer_idle_stop(&mut self, slot: u32) -> bool {
        let share = self.config().blocking_queue / self.config().shards / 4;
        let waits = self.shutdown.running_hooks >= share.clamp(16, 1024) as u64;
        if waits {
            self.deferred_idle_stops.extend(self.actors.key_at(slot));
            self.arm_idle(slot);
        }
        waits
    }

    /// A `stopped` hook has ended, so the next may begin.
    pub(super) fn resume_idle_stops(&mut self) {
        while let Some(key) = self.deferred_idle_stops.pop_first()
            && !(self.actors.get(key).is_some() && self.check_idle(key.index))
        {}
    }

    pub(super) fn is_idle(&self, slot: u32) -> bool {
        let actor = &self.actors[slot];
        let Some(extras) = actor.extras.as_deref() else { return false };
        let mut mailbox = self.mail.iter(&actor.mailbox).map(|envelope| &envelope.parcel);
        extras.idle.as_ref().is_some_and(|idle| after(idle.since, idle.timeout) <= self.now)
            && extras.session.is_none()
            && extras.timers.values().all(|timer| timer.repeat.is_some())
            && !self.owes_reply(slot)
            && mailbox.all(|next| next.meta().quiet && matches!(next.meta().run, Run::Order))
    }
}
