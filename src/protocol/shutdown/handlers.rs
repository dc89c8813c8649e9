//! Handlers that are suspended when their actors should stop. Each holds its actor's state, which is
//! lost unless the handler ends.

use super::{MEASURE_NS, Phase};
use crate::Error;
use crate::protocol::alarms::Alarm;
use crate::protocol::calls::{Awaits, Call, Waiter};
use crate::protocol::tasks::Job;
use crate::protocol::{Core, Key, Time};
use std::collections::BTreeSet;

/// A hurry must not fail a call that is about to be answered.
const MIN_AGE_NS: Time = 500_000_000;

impl Core {
    pub(super) fn review_handlers(&mut self) {
        if self.actors.len() == 0 {
            self.shutdown.handlers.0 = 0;
        } else if self.shutdown.handlers.1 <= self.now {
            // A large table is looked through less often.
            let due = self.now + MEASURE_NS + 1000 * self.calls.len() as Time;
            self.alarms.set(due, Alarm::Phase);
            self.shutdown.handlers = (self.handlers_that_may_go_on(), due);
            if self.phase() == Phase::StopRest {
                self.interrupt_handlers();
            }
        }
    }

    /// One that waits for an actor or a lock on this node goes on only if some other code does.
    fn handlers_that_may_go_on(&self) -> u64 {
        if !self.may_act() {
            return 0;
        }
        let is_alone = self.remote_ports().is_empty();
        let waits_here = |call: &Call| match call.awaits {
            Awaits::Actor(id) | Awaits::Window(id) => is_alone || !self.is_remote_call(call, id),
            awaits => matches!(awaits, Awaits::Lock(_)),
        };
        let waiting = self.calls_of_handlers().filter(|(_, _, call)| waits_here(call));
        let waiting: BTreeSet<Key> = waiting.map(|(task, ..)| task).collect();
        let tasks = self.tasks.table.keys().into_iter();
        tasks.filter(|task| self.is_handler(*task) && !waiting.contains(task)).count() as u64
    }

    /// Blocking jobs are left alone, since a hook's save must not overtake one.
    fn interrupt_handlers(&mut self) {
        let is_due =
            |call: &Call| call.awaits != Awaits::Other && call.started + MIN_AGE_NS <= self.now;
        let due = self.calls_of_handlers().filter(|(_, _, call)| is_due(call));
        let due: Vec<Key> = due.map(|(_, key, _)| key).collect();
        if !due.is_empty() {
            // For one more turn, in which they go on.
            self.alarms.set(self.now, Alarm::Phase);
        }
        for call in due {
            self.leave_lock_queue(call);
            self.end_call(call, false, Err(Error::OutcomeUnknown));
        }
    }

    /// Each with the task that awaits it.
    fn calls_of_handlers(&self) -> impl Iterator<Item = (Key, Key, &Call)> {
        self.calls.keys().into_iter().filter_map(|key| {
            let call = self.calls.open(key)?;
            let Waiter::Future { task: Some(task), .. } = call.waiter else { return None };
            self.is_handler(task).then_some((task, key, call))
        })
    }

    /// A `started` hook counts as one.
    fn is_handler(&self, task: Key) -> bool {
        let owner = self.tasks.table.get(task).and_then(|task| task.owner);
        owner.is_some_and(|(_, job)| !matches!(job, Job::Stop))
    }
}
