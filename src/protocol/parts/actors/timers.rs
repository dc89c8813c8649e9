//! An actor's timers. They live with the actor; its shard only holds an alarm for each.

use super::Actors;
use super::orders::Step;
use crate::protocol::data::{Order, Parcel, Repeat, TaskKind, Time, TimerState, Token, guarded};
use crate::protocol::env::{Alarm, Env, Incident};
use crate::{Error, Result};

impl Actors {
    /// Sets a timer for the running actor.
    pub fn set_timer(
        &mut self,
        env: &mut Env,
        due: Time,
        repeat: Option<Repeat>,
        message: Parcel,
    ) -> Result<Token> {
        let slot = self.current_key(env).ok_or(Error::ShuttingDown)?.index;
        let token = env.token();
        self.check_timer_can_move(env, slot, &message);
        let timers = &mut self.slots[slot].extras().timers;
        if timers.len() >= env.setup.config.max_per_actor {
            env.defer(|| drop(message));
            return Err(Error::Overloaded("max_per_actor"));
        }
        let alarm = Some(env.alarms.set(due, Alarm::Timer(slot, token)));
        timers.insert(token, TimerState { due, repeat, message, queued: false, alarm });
        Ok(token)
    }

    /// Names, once, a message whose timer would keep a portable actor from leaving the node.
    fn check_timer_can_move(&mut self, env: &Env, slot: u32, message: &Parcel) {
        let kind = message.meta();
        if self.is_portable(slot)
            && env.schema().messages.of_type(kind.route, || "").is_err()
            && self.named_timers.insert(kind.route)
        {
            let (id, name) = (self.slots[slot].id, (kind.name)());
            env.log_actor(Incident::TimerCannotMove(name), id, "add it with `Schema::message`");
        }
    }

    /// Whether the running actor had this timer. A tick that is already queued finds nothing.
    pub fn cancel_timer(&mut self, env: &mut Env, token: Token) -> bool {
        let Some(key) = self.current_key(env) else { return false };
        let Some(timer) = self.slots[key.index].extras().timers.remove(&token) else {
            return false;
        };
        env.alarms.cancel(timer.alarm);
        env.defer(|| drop(timer));
        true
    }

    pub fn queue_tick(&mut self, env: &mut Env, slot: u32, token: Token) {
        let timer = self.slots[slot].extras().timers.get_mut(&token);
        let timer = timer.expect("a timer outlives its alarm");
        (timer.queued, timer.alarm) = (true, None);
        self.enqueue(env, slot, Order::Tick(token).envelope(None));
    }

    pub(super) fn on_tick(&mut self, env: &mut Env, slot: u32, token: Token) -> Step {
        let timers = &mut self.slots[slot].extras().timers;
        let Some(mut timer) = timers.remove(&token) else {
            env.note("a tick cancelled in the mailbox");
            return Step::Done;
        };
        let Some(Repeat { period, clone }) = timer.repeat else {
            self.touch(env, slot);
            return Step::Handle(timer.message, TaskKind::Message);
        };
        let message = match clone {
            Some(clone) => guarded(|| clone(&timer.message)).ok(),
            None => {
                let bytes = env.schema().pack(&timer.message, None);
                let copy = bytes.and_then(|bytes| env.schema().unpack(&bytes, env.setup.engine));
                copy.ok().map(|copy| copy.parcel)
            }
        };
        // Counted from the first due time, so that late ticks cause no drift.
        let elapsed = env.now.saturating_sub(timer.due) / period + 1;
        timer.due = timer.due.saturating_add(elapsed.saturating_mul(period));
        timer.alarm = Some(env.alarms.set(timer.due, Alarm::Timer(slot, token)));
        timer.queued = false;
        self.slots[slot].extras().timers.insert(token, timer);
        message.map_or(Step::Done, |message| Step::Handle(message, TaskKind::Tick))
    }

    pub(super) fn arm_timers(&mut self, env: &mut Env, slot: u32) {
        for (&token, timer) in &mut self.slots[slot].extras().timers {
            if !timer.queued {
                timer.alarm = Some(env.alarms.set(timer.due, Alarm::Timer(slot, token)));
            }
        }
    }

    pub(super) fn drop_timers(&mut self, env: &mut Env, slot: u32) {
        let timers = std::mem::take(&mut self.slots[slot].extras().timers);
        if !timers.is_empty() {
            timers.values().for_each(|timer| env.alarms.cancel(timer.alarm));
            env.defer(|| drop(timers));
        }
    }
}
