//! What follows a panic.

use super::{Policy, Status, StopReason};
use crate::protocol::alarms::Alarm;
use crate::protocol::{Core, Fresh, Order, Time, after, guarded};
use std::time::Duration;

/// The restarts of the present period.
pub(super) struct Restarts {
    pub period_ends: Time,
    pub count: u32,
    pub backoff: Duration,
}

impl Core {
    /// Applies the actor's policy. If this returns true, rebuild the state and call `restart`.
    pub(in crate::protocol) fn supervise(&mut self, slot: u32) -> bool {
        let state = self.actors[slot].state.as_ref().expect("the state survives a panic");
        match guarded(|| state.policy()).unwrap_or(Policy::Stop) {
            Policy::Resume => return false,
            // A rebuilt state would go to `stopped` without `started`, and be saved over the real one.
            Policy::Restart { .. } if self.actors[slot].is_stopping_itself() => {}
            Policy::Restart { limit, within, backoff } => {
                let restarts = &mut self.actors[slot].extras().restarts;
                restarts.take_if(|restarts| restarts.period_ends <= self.now);
                let period_ends = after(self.now, within);
                let restarts = restarts.get_or_insert(Restarts { period_ends, count: 0, backoff });
                if restarts.count < limit {
                    restarts.backoff = backoff.saturating_mul(1 << restarts.count.min(30));
                    restarts.count += 1;
                    return true;
                }
                self.note("restarts that ran out");
            }
            Policy::Stop => {}
        }
        self.order_first(slot, Order::Stop(StopReason::Panicked));
        false
    }

    /// Keeps the mailbox, session, watches and groups. Timers go, since `started` sets them anew.
    pub(in crate::protocol) fn restart(&mut self, slot: u32, rebuilt: bool) {
        if !rebuilt {
            return self.order_first(slot, Order::Stop(StopReason::Panicked));
        }
        self.counters.restarts += 1;
        self.note("a restart");
        self.drop_timers(slot);
        self.order_first(slot, Order::Start(Fresh(None)));
        let actor = &mut self.actors[slot];
        actor.status = Status::Paused;
        let restarts = actor.extras().restarts.as_mut().expect("counted by `supervise`");
        // Time spent waiting is no sign of health, so it does not end the period.
        restarts.period_ends = after(restarts.period_ends, restarts.backoff);
        self.alarms.set(after(self.now, restarts.backoff), Alarm::Restart(slot));
    }
}
