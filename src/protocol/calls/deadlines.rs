//! When a call is looked at: for its deadline, and for a cycle that it may be part of.

use super::{Awaits, Call, Calls, Waiter};
use crate::Error;
use crate::protocol::alarms::{ALARMS_PER_TURN, Alarm};
use crate::protocol::{Core, Key, Time, Value, after};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Never reached, and unlike a deadline that a user has set to the end of time.
const NOT_STARTED: Time = Time::MAX - 1;

impl Core {
    pub fn set_call_deadline(&mut self, key: Key, deadline: Time) {
        let Some(call) = self.calls.open(key) else { return };
        if matches!(call.awaits, Awaits::Actor(_))
            && deadline > after(self.now, self.config().call_timeout)
        {
            self.setup.latest_deadline.fetch_max(deadline, Relaxed);
        }
        self.calls.table[key.index].deadline = deadline;
        self.arm_call(key, self.now);
    }

    /// Starts the default deadline of a call that has had none so far.
    pub fn start_call_deadline(&mut self, key: Key) {
        if self.calls.open(key).is_some_and(|call| call.deadline == NOT_STARTED) {
            self.set_call_deadline(key, after(self.now, self.config().call_timeout));
        }
    }

    /// Leaves the call without a deadline until [`Core::start_call_deadline`].
    pub fn suspend_call_deadline(&mut self, key: Key) {
        self.set_call_deadline(key, NOT_STARTED);
    }

    fn arm_call(&mut self, key: Key, last_probe: Time) {
        let next_probe = after(last_probe, self.config().cycle_check);
        let call = &mut self.calls.table[key.index];
        let can_cycle = matches!(call.awaits, Awaits::Actor(_) | Awaits::Window(_))
            && matches!(call.waiter, Waiter::Future { .. });
        let at = if can_cycle { call.deadline.min(next_probe) } else { call.deadline };
        let earlier = call.alarm.replace(self.alarms.set(at, Alarm::Call(key)));
        self.alarms.cancel(earlier);
    }

    /// Ends the call if it is overdue, and otherwise looks for a cycle.
    pub(in crate::protocol) fn review_call(&mut self, key: Key) {
        let Some(call) = self.calls.open(key) else { return };
        if call.deadline > self.now {
            self.arm_call(key, self.now);
            return self.start_probe(key);
        }
        let answer = match call.awaits {
            Awaits::Sleep => Ok(Value::new(())),
            _ => Err(Error::Timeout),
        };
        self.leave_lock_queue(key);
        self.end_call(key, false, answer);
    }

    /// Half of the time until a call is first due, so that a review can pass over the youngest.
    fn review_period(&self) -> Duration {
        (self.config().cycle_check.min(self.config().call_timeout) / 2).max(Duration::from_nanos(1))
    }

    #[cold]
    pub(super) fn note_young_call(&mut self, index: u32) {
        let period = self.review_period();
        let calls = &mut self.calls;
        if calls.young.len() == calls.unreviewed {
            calls.review_at = after(self.now, period);
        }
        calls.is_young.resize(calls.is_young.len().max(index as usize + 1), false);
        calls.is_young[index as usize] = true;
        calls.young.push_back(index);
    }

    pub(in crate::protocol) fn next_call_review(&self) -> Option<Time> {
        let Calls { table, young, review_at, unreviewed, .. } = &self.calls;
        let due = if *unreviewed > 0 { self.now } else { *review_at };
        (table.len() > 0 && !young.is_empty()).then_some(due)
    }

    /// Gives an alarm to each call that has lasted for a review period.
    #[inline]
    pub(in crate::protocol) fn review_young_calls(&mut self) {
        if self.calls.review_at <= self.now {
            self.calls.unreviewed = self.calls.young.len();
        }
        for _ in 0..self.calls.unreviewed.min(ALARMS_PER_TURN) {
            let index = self.calls.young.pop_front().expect("it was counted");
            self.calls.unreviewed -= 1;
            self.calls.is_young[index as usize] = false;
            if let Some((key, call @ Call { alarm: None, .. })) = self.calls.table.at(index)
                && !matches!(call.waiter, Waiter::Answered(_))
            {
                let started = call.started;
                if after(started, self.review_period()) > self.now {
                    self.note_young_call(index);
                } else {
                    self.calls.table[index].deadline = after(started, self.config().call_timeout);
                    self.arm_call(key, started);
                }
            }
        }
    }
}
