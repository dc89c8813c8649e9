//! A timer fires for its own actor, never early, and never after it was cancelled.

use super::{Ledger, Stamp};
use crate::journal::now;
use std::time::Duration;

pub(super) struct Timer {
    owner: u64,
    due: Duration,
    period: Option<Duration>,
}

impl Ledger {
    pub fn name_timer(&mut self) -> Stamp {
        self.stamp()
    }

    pub fn timer_set(
        &mut self,
        owner: u64,
        name: Stamp,
        delay: Duration,
        repeats: bool,
        set: bool,
    ) {
        trace!("actor {owner} sets timer #{name} for {delay:?}; repeats: {repeats}; set: {set}");
        let count = self.timers.values().filter(|timer| timer.owner == owner).count();
        ensure!(set == (count < self.config.max_per_actor), "timer {count} of {owner} set: {set}");
        if set {
            let timer = Timer { owner, due: now() + delay, period: repeats.then_some(delay) };
            self.timers.insert(name, timer);
        }
    }

    pub fn timer_cancelled(&mut self, id: u64, name: Stamp, found: bool) {
        trace!("actor {id} cancels timer #{name}");
        let pending = self.timers.get(&name).is_some_and(|timer| timer.owner == id);
        ensure!(found == pending, "actor {id} cancelled timer #{name}: {found}");
        if pending {
            self.timers.remove(&name);
        }
    }

    pub fn timer_fired(&mut self, id: u64, name: Stamp) {
        trace!("timer #{name} fires for actor {id}");
        let timer = self.timers.remove(&name).filter(|t| t.owner == id && t.due <= now());
        ensure!(timer.is_some(), "timer #{name} fired for actor {id}, and was not due");
        if let Some(mut timer) = timer
            && let Some(period) = timer.period
        {
            // Missed ticks merge.
            while timer.due <= now() {
                timer.due += period;
            }
            self.timers.insert(name, timer);
        }
    }

    pub(super) fn has_single_timer(&self, id: u64) -> bool {
        self.timers.values().any(|timer| timer.owner == id && timer.period.is_none())
    }

    pub(super) fn drop_timers(&mut self, id: u64) {
        self.timers.retain(|_, timer| timer.owner != id);
    }
}
