//! An actor's timers and its `idle_timeout`. They live with the actor; its shard only holds an alarm for each.

use super::Actors;
use super::orders::Step;
use super::slot::ActorStatus;
use crate::protocol::data::{
    Idle, Order, Parcel, Repeat, Run, StopReason, TaskKind, Time, TimerKey, TimerState, Token,
    after, guarded,
};
use crate::protocol::env::{Alarm, Env, Incident};
use crate::{Error, Result};
use std::time::Duration;

/// A durable timer that is nearer keeps its actor from being idle. A scan of the store finds the others in time.
const NEAR_MICROS: i64 = 5_000_000;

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

    /// Has a durable actor get a tick when its first durable timer is due.
    pub fn arm_durable_timer(&mut self, env: &mut Env, slot: u32) {
        let Some(record) = self.record(slot) else { return };
        env.alarms.cancel(record.alarm.take());
        let Some(first) = record.timers.keys().next().filter(|_| !record.is_tick_queued) else {
            return;
        };
        match u64::try_from(first.due.saturating_sub(env.wall_time())) {
            Ok(micros @ 1..) => {
                let due = env.now.saturating_add(micros.saturating_mul(1000)).min(Time::MAX - 1);
                record.alarm = Some(env.alarms.set(due, Alarm::DurableTimer(slot)));
            }
            _ => self.queue_durable_tick(env, slot),
        }
    }

    pub fn queue_durable_tick(&mut self, env: &mut Env, slot: u32) {
        let record = self.record(slot).expect("a record outlives its alarm");
        (record.is_tick_queued, record.alarm) = (true, None);
        self.enqueue(env, slot, Order::DurableTick.envelope(None));
    }

    pub(super) fn arm_timers(&mut self, env: &mut Env, slot: u32) {
        self.arm_durable_timer(env, slot);
        for (&token, timer) in &mut self.slots[slot].extras().timers {
            if !timer.queued {
                timer.alarm = Some(env.alarms.set(timer.due, Alarm::Timer(slot, token)));
            }
        }
    }

    pub(super) fn drop_timers(&mut self, env: &mut Env, slot: u32) {
        let timers = &mut self.slots[slot].extras().timers;
        if !timers.is_empty() {
            let timers = std::mem::take(timers);
            timers.values().for_each(|timer| env.alarms.cancel(timer.alarm));
            env.defer(|| drop(timers));
        }
    }
}

impl Actors {
    pub(super) fn stop_when_idle(&mut self, env: &mut Env, slot: u32, timeout: Duration) {
        // A shorter one could pass before the message that activated the actor arrives.
        let timeout = timeout.max(Duration::from_millis(1));
        let idle =
            Idle { timeout, since: env.now, before_start: 0, alarm: None, awaits_run: false };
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

    /// Brings the actor's own record of its last message up to date.
    pub(super) fn collect_stamp(&mut self, slot: u32) {
        let stamp = self.stamps.get_mut(slot as usize).map_or(0, std::mem::take);
        if let Some(idle) = self.slots[slot].extras.as_mut().and_then(|x| x.idle.as_mut()) {
            idle.since = idle.since.max(stamp);
        }
    }

    pub(super) fn arm_idle(&mut self, env: &mut Env, slot: u32) {
        self.collect_stamp(slot);
        if let Some(idle) = &mut self.slots[slot].extras().idle {
            let due = Some(idle.due(0)).filter(|&due| due > env.now);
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
        // On a shard that is far behind, an alarm in each period would take the time that the mail needs.
        let actor = &mut self.slots[slot];
        let is_waiting = actor.status == ActorStatus::Ready && !actor.mailbox.is_empty();
        match actor.extras().idle.as_mut().filter(|_| is_waiting) {
            Some(idle) => idle.awaits_run = true,
            None => self.arm_idle(env, slot),
        }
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
        let stamp = self.stamps.get(slot as usize).copied().unwrap_or(0);
        let is_far = |timer: &TimerKey| timer.due.saturating_sub(env.wall_time()) > NEAR_MICROS;
        extras.idle.as_ref().is_some_and(|idle| idle.due(stamp) <= env.now)
            && extras.session.is_none()
            && extras.timers.values().all(|timer| timer.repeat.is_some())
            && actor.record().and_then(|record| record.timers.keys().next()).is_none_or(is_far)
            && !self.owes_reply(env, slot)
            && mailbox.all(|next| next.meta().quiet && matches!(next.meta().run, Run::Order))
    }
}
