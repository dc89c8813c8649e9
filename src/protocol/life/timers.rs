//! An actor's timers. They live with the actor; its shard only holds an alarm for each.

use super::Step;
use crate::Error;
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::tasks::Job;
use crate::protocol::{Core, Order, Parcel, Time, Token, guarded};

#[derive(Clone, Copy)]
pub struct Repeat {
    pub period: u64,
    /// Absent after a move to another node, where the message is copied by encoding it.
    pub clone: Option<fn(&Parcel) -> Parcel>,
}

pub(super) struct Timer {
    pub due: Time,
    pub repeat: Option<Repeat>,
    pub message: Parcel,
    /// Its tick is in the mailbox. There is never a second one, so missed ticks merge.
    pub queued: bool,
    pub alarm: Option<AlarmKey>,
}

impl Core {
    /// Sets a timer for the running actor.
    pub fn set_timer(
        &mut self,
        due: Time,
        repeat: Option<Repeat>,
        message: Parcel,
    ) -> Result<Token, Error> {
        let slot = self.current_key().ok_or(Error::ShuttingDown)?.index;
        let token = self.token();
        self.check_timer_can_move(slot, &message);
        let timers = &mut self.actors[slot].extras().timers;
        if timers.len() >= self.setup.config.max_per_actor {
            self.defer(|| drop(message));
            return Err(Error::Overloaded("max_per_actor"));
        }
        let alarm = Some(self.alarms.set(due, Alarm::Timer { slot, token }));
        timers.insert(token, Timer { due, repeat, message, queued: false, alarm });
        Ok(token)
    }

    /// Whether the running actor had this timer. A tick that is already queued finds nothing.
    pub fn cancel_timer(&mut self, token: Token) -> bool {
        let Some(key) = self.current_key() else { return false };
        let Some(timer) = self.actors[key.index].extras().timers.remove(&token) else {
            return false;
        };
        self.alarms.cancel(timer.alarm);
        self.defer(|| drop(timer));
        true
    }

    pub(in crate::protocol) fn queue_tick(&mut self, slot: u32, token: Token) {
        let timer = self.actors[slot].extras().timers.get_mut(&token);
        let timer = timer.expect("a timer outlives its alarm");
        (timer.queued, timer.alarm) = (true, None);
        self.enqueue(slot, Order::Tick(token).envelope(None));
    }

    pub(super) fn on_tick(&mut self, slot: u32, token: Token) -> Step {
        let timers = &mut self.actors[slot].extras().timers;
        let Some(mut timer) = timers.remove(&token) else {
            self.note("a tick cancelled in the mailbox");
            return Step::Done;
        };
        let Some(Repeat { period, clone }) = timer.repeat else {
            self.touch(slot);
            return Step::Handle(timer.message, Job::Message);
        };
        let message = match clone {
            Some(clone) => guarded(|| clone(&timer.message)).ok(),
            None => self.recode(&timer.message).ok(),
        };
        // Counted from the first due time, so that late ticks cause no drift.
        let elapsed = self.now.saturating_sub(timer.due) / period + 1;
        timer.due = timer.due.saturating_add(elapsed.saturating_mul(period));
        timer.alarm = Some(self.alarms.set(timer.due, Alarm::Timer { slot, token }));
        timer.queued = false;
        self.actors[slot].extras().timers.insert(token, timer);
        message.map_or(Step::Done, |message| Step::Handle(message, Job::Tick))
    }

    pub(super) fn arm_timers(&mut self, slot: u32) {
        for (&token, timer) in &mut self.actors[slot].extras().timers {
            if !timer.queued {
                timer.alarm = Some(self.alarms.set(timer.due, Alarm::Timer { slot, token }));
            }
        }
    }

    pub(super) fn drop_timers(&mut self, slot: u32) {
        let timers = std::mem::take(&mut self.actors[slot].extras().timers);
        if !timers.is_empty() {
            timers.values().for_each(|timer| self.alarms.cancel(timer.alarm));
            self.defer(|| drop(timers));
        }
    }
}
