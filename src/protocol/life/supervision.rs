//! What follows a panic.

use super::{Policy, Status, StopReason};
use crate::protocol::alarms::{Alarm, AlarmKey};
use crate::protocol::{Core, Fresh, Order, Phase, Time, after, guarded};
use std::time::Duration;

/// The restarts of the present period.
pub(super) struct Restarts {
    pub period_ends: Time,
    pub count: u32,
    pub backoff: Duration,
}

/// From when the state is rebuilt until its `started` hook has succeeded.
pub(super) struct Restarting {
    backoff: Option<AlarmKey>,
}

impl Core {
    /// Applies the actor's policy. If this returns true, rebuild the state and call `restart`.
    pub(in crate::protocol) fn supervise(&mut self, slot: u32) -> bool {
        let state = self.actors[slot].state.as_ref().expect("the state survives a panic");
        let unstarted = self.actors[slot].is_restarting();
        match guarded(|| state.policy()).unwrap_or(Policy::Stop) {
            Policy::Resume if !unstarted => return false,
            // A shutdown does not wait for a state that it cannot load.
            Policy::Restart { .. } if unstarted && self.phase() >= Phase::StopActors => {}
            // Its last state goes to `stopped`, as it has asked.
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
            Policy::Resume | Policy::Stop => {}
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
        let stops = self.phase() >= Phase::StopActors;
        let actor = &mut self.actors[slot];
        actor.status = Status::Paused;
        let extras = actor.extras();
        let hurried = stops || (extras.awaits_evacuation && extras.restarting.is_none());
        let restarts = extras.restarts.as_mut().expect("counted by `supervise`");
        let wait = if hurried { Duration::ZERO } else { restarts.backoff };
        // Time spent waiting is no sign of health, so it does not end the period.
        restarts.period_ends = after(restarts.period_ends, wait);
        let backoff = Some(self.alarms.set(after(self.now, wait), Alarm::Restart(slot)));
        extras.restarting = Some(Restarting { backoff });
    }

    /// Ends the wait before a restart, if the actor is in one.
    pub(in crate::protocol) fn skip_backoff(&mut self, slot: u32) {
        let restarting = self.actors[slot].extras.as_mut().and_then(|x| x.restarting.as_mut());
        if let backoff @ Some(_) = restarting.and_then(|restarting| restarting.backoff.take()) {
            self.alarms.cancel(backoff);
            self.resume(slot);
        }
    }

    pub(super) fn end_restart(&mut self, slot: u32) {
        self.actors[slot].extras.iter_mut().for_each(|extras| extras.restarting = None);
    }
}
