//! Finds the stored timers that are nearly due, so that their actors are woken.
//!
//! A row that stays due after a wake is woken less and less often, whatever keeps its timer from
//! committing: it may be unreadable or too large, or its actor may fail to start.

use super::{Store, StoreError};
use crate::ActorId;
use crate::hub::Hub;
use crate::protocol::{Incident, Time, WallTime};
use std::collections::BTreeMap;

const PAGE: usize = 1024;
const PERIOD_NS: Time = 1_000_000_000;
const NEXT_PAGE_NS: Time = 10_000_000;
/// Actors whose timers are due within this are woken, so that they are loaded in time.
const HORIZON: WallTime = 2_000_000;
const MAX_BACKOFF_NS: Time = 300 * PERIOD_NS;
/// A row is reported once it has been found due for so many wakes.
const REPORTED_FROM: u32 = 3;
/// Any more are woken in each pass.
const MAX_OVERDUE: usize = 1 << 18;

#[derive(Default)]
pub struct TimerScan {
    due: Time,
    /// Where the last page ended, within a pass.
    after: Option<(WallTime, ActorId)>,
    /// What the last pass has found past its time, and what this one has.
    earlier: BTreeMap<(WallTime, ActorId), Wakes>,
    overdue: BTreeMap<(WallTime, ActorId), Wakes>,
    cluster_changes: u64,
}

#[derive(Default)]
struct Wakes {
    count: u32,
    next: Time,
}

impl TimerScan {
    pub fn due(&self) -> Time {
        self.due
    }

    /// Reads a page if one is due, and gives the actors to wake. Each page causes loads, so while
    /// `loads_wait` it is put off for up to a period.
    pub fn step(
        &mut self,
        hub: &Hub,
        store: &dyn Store,
        loads_wait: bool,
    ) -> Result<Vec<ActorId>, StoreError> {
        let (now, link) = (hub.clock.now(), hub.store.get().expect("it was set before any step"));
        if now < self.due + if loads_wait { PERIOD_NS } else { 0 } {
            return Ok(Vec::new());
        }
        let wall = hub.read_clocks().1;
        let page = store.due(self.after, wall.saturating_add(HORIZON), PAGE)?;
        // The timers of a dead node's actors could not fire until now.
        let changes = link.cluster_changes();
        if std::mem::replace(&mut self.cluster_changes, changes) != changes {
            (self.earlier, self.overdue) = Default::default();
        }
        self.after = page.last().copied().filter(|_| page.len() >= PAGE);
        self.due = now + if self.after.is_some() { NEXT_PAGE_NS } else { PERIOD_NS };
        let woken = page.into_iter().filter(|&row| row.0 > wall || self.is_its_turn(hub, now, row));
        let woken = woken.map(|row| row.1).filter(|&id| hub.setup.may_be_durable(id)).collect();
        if self.after.is_none() {
            self.earlier = std::mem::take(&mut self.overdue);
            link.show_overdue(self.earlier.values().filter(|it| it.count >= REPORTED_FROM).count());
        }
        Ok(woken)
    }

    fn is_its_turn(&mut self, hub: &Hub, now: Time, row: (WallTime, ActorId)) -> bool {
        let mut wakes = self.earlier.remove(&row).unwrap_or_default();
        let is_its_turn = wakes.next <= now;
        if is_its_turn {
            wakes.next = now + (PERIOD_NS << wakes.count.min(16)).min(MAX_BACKOFF_NS);
            wakes.count += 1;
        }
        if is_its_turn && wakes.count >= REPORTED_FROM {
            let why = match hub.setup.may_be_durable(row.1) {
                true => "it cannot be loaded, or the timer's change has not been committed",
                false => "its id is not durable in this build",
            };
            let cause = format_args!("actor {}: {why}", row.1);
            hub.setup.incidents.record(now, Incident::OverdueTimer, None, cause);
        }
        if self.overdue.len() < MAX_OVERDUE {
            self.overdue.insert(row, wakes);
        }
        is_its_turn
    }
}
