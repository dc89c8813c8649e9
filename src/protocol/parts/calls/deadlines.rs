//! When a call is looked at: for its deadline, and for a cycle that it may be part of.

use super::{Awaits, Call, Calls, Waiter};
use crate::Error;
use crate::protocol::data::{Caller, Time, Value, after};
use crate::protocol::env::{ALARMS_PER_TURN, Alarm, Env};
use crate::protocol::store::{Key, by_slot};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Never reached, and unlike a deadline that a user has set to the end of time.
const NOT_STARTED: Time = Time::MAX - 1;

impl Calls {
    pub fn set_call_deadline(&mut self, env: &mut Env, key: Key, deadline: Time) {
        let Some(call) = self.waiting(key) else { return };
        if matches!(call.awaits, Awaits::Actor(_))
            && deadline > after(env.now, env.config().call_timeout)
        {
            env.setup.latest_deadline.fetch_max(deadline, Relaxed);
        }
        self.table[key.index].deadline = deadline;
        self.arm_call(env, key, env.now);
    }

    /// Starts the default deadline of a call that has had none so far.
    pub fn start_call_deadline(&mut self, env: &mut Env, key: Key) {
        if self.waiting(key).is_some_and(|call| call.deadline == NOT_STARTED) {
            self.set_call_deadline(env, key, after(env.now, env.config().call_timeout));
        }
    }

    /// Leaves the call without a deadline until [`Calls::start_call_deadline`].
    pub fn suspend_call_deadline(&mut self, env: &mut Env, key: Key) {
        self.set_call_deadline(env, key, NOT_STARTED);
    }

    fn arm_call(&mut self, env: &mut Env, key: Key, last_probe: Time) {
        let next_probe = after(last_probe, env.config().cycle_check);
        let call = &mut self.table[key.index];
        let can_cycle = matches!(call.awaits, Awaits::Actor(_) | Awaits::Window(_))
            && matches!(call.waiter, Waiter::Future { .. });
        let at = if can_cycle { call.deadline.min(next_probe) } else { call.deadline };
        let earlier = call.alarm.replace(env.alarms.set(at, Alarm::Call(key)));
        env.alarms.cancel(earlier);
    }

    /// Ends the call if it is overdue, and otherwise returns true: it may be part of a cycle.
    pub fn review_call(&mut self, env: &mut Env, key: Key) -> bool {
        let Some(call) = self.waiting(key) else { return false };
        if call.deadline > env.now {
            self.arm_call(env, key, env.now);
            return true;
        }
        let answer = match call.awaits {
            Awaits::Sleep => Ok(Value::new(())),
            _ => Err(Error::Timeout),
        };
        self.leave_lock_queue(env, key);
        env.reply(Caller::new(env.port, key, false), answer);
        false
    }

    /// Half of the time until a call is first due, so that a review can pass over the youngest.
    fn review_period(&self, env: &Env) -> Duration {
        (env.config().cycle_check.min(env.config().call_timeout) / 2).max(Duration::from_nanos(1))
    }

    #[cold]
    pub(super) fn note_young_call(&mut self, env: &Env, index: u32) {
        let period = self.review_period(env);

        if self.young.len() == self.unreviewed {
            self.review_at = after(env.now, period);
        }
        *by_slot(&mut self.is_young, index) = true;
        self.young.push_back(index);
    }

    pub fn next_call_review(&self, env: &Env) -> Option<Time> {
        let Calls { table, young, review_at, unreviewed, .. } = self;
        let due = if *unreviewed > 0 { env.now } else { *review_at };
        (table.len() > 0 && !young.is_empty()).then_some(due)
    }

    /// Gives an alarm to each call that has lasted for a review period.
    #[inline]
    pub fn review_young_calls(&mut self, env: &mut Env) {
        if self.review_at <= env.now {
            self.unreviewed = self.young.len();
        }
        for _ in 0..self.unreviewed.min(ALARMS_PER_TURN) {
            let index = self.young.pop_front().expect("it was counted");
            self.unreviewed -= 1;
            self.is_young[index as usize] = false;
            if let Some((key, call @ Call { alarm: None, .. })) = self.table.at(index)
                && !matches!(call.waiter, Waiter::Answered(_))
            {
                let started = call.started;
                if after(started, self.review_period(env)) > env.now {
                    self.note_young_call(env, index);
                } else {
                    self.table[index].deadline = after(started, env.config().call_timeout);
                    self.arm_call(env, key, started);
                }
            }
        }
    }
}
