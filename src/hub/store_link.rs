//! The way from the shards to the store's thread, and what that thread shows of its health.

use super::Clock;
use crate::protocol::{LeaseState, StoreRequest, Time};
use crossbeam::channel::Sender;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A store that takes longer is reported as away.
const PATIENCE_NS: Time = 5_000_000_000;
const SLOW_YIELD_NS: Time = 1_000_000;
const MAX_SPINLESS_NS: Time = 1_000_000_000;

pub struct StoreMessage {
    pub shard: usize,
    pub requests: Vec<StoreRequest>,
}

pub struct StoreLink {
    /// `None` ends the thread.
    pub queue: Sender<Option<StoreMessage>>,
    error: Mutex<Option<String>>,
    busy_since: AtomicU64,
    spins_from: AtomicU64,
    overdue: AtomicU64,
    /// The revision of the members and the end of the lease, as they were last published.
    standing: Mutex<(u64, Time)>,
    cluster_changes: AtomicU64,
}

impl StoreLink {
    pub fn new(queue: Sender<Option<StoreMessage>>) -> Self {
        let (error, spins_from, overdue, standing, cluster_changes) = Default::default();
        Self {
            queue,
            error,
            busy_since: Time::MAX.into(),
            spins_from,
            overdue,
            standing,
            cluster_changes,
        }
    }

    pub fn on_lease(&self, now: Time, lease: &LeaseState) {
        let standing = (lease.view.revision, lease.valid_until);
        let (revision, valid_until) = std::mem::replace(&mut *self.standing.lock(), standing);
        self.cluster_changes
            .fetch_add((revision != standing.0 || valid_until <= now).into(), Relaxed);
    }

    /// Rises when a member joins or ends, and when this node has its lease again.
    pub fn cluster_changes(&self) -> u64 {
        self.cluster_changes.load(Relaxed)
    }

    pub fn show_overdue(&self, actors: usize) {
        self.overdue.store(actors as u64, Relaxed);
    }

    /// The actors whose first durable timer stays due.
    pub fn overdue(&self) -> u64 {
        self.overdue.load(Relaxed)
    }

    /// Whether the shards and the store's thread may spin for each other.
    pub fn may_spin(&self, now: Time) -> bool {
        self.spins_from.load(Relaxed) <= now
    }

    /// One turn of such a spin, which lets the other run if it has been woken on this core. Returns false
    /// if the spin must end.
    pub fn spin_once(&self, clock: &Clock) -> bool {
        let began = clock.now();
        std::thread::yield_now();
        self.on_yielded(began, clock.now())
    }

    /// On a busy host a yield costs a whole time slice, where a thread that sleeps would be woken at once.
    fn on_yielded(&self, began: Time, now: Time) -> bool {
        if now - began > SLOW_YIELD_NS {
            self.spins_from.store(now + ((now - began) * 100).min(MAX_SPINLESS_NS), Relaxed);
        }
        self.may_spin(now)
    }

    /// Has the thread spin for a moment, since a request is likely.
    pub fn rouse(&self) {
        self.queue.send(Some(StoreMessage { shard: 0, requests: Vec::new() })).ok();
    }

    pub fn begin_step(&self, now: Time) {
        self.busy_since.store(now, Relaxed);
    }

    pub fn end_step(&self, error: Option<String>) {
        self.busy_since.store(Time::MAX, Relaxed);
        *self.error.lock() = error;
    }

    /// Why durable actors wait, if they do.
    pub fn outage(&self, now: Time) -> Option<String> {
        self.outage_after(now, PATIENCE_NS)
    }

    /// The same, if a call that has taken `patience` counts as one.
    pub fn outage_after(&self, now: Time, patience: Time) -> Option<String> {
        let waited = now.saturating_sub(self.busy_since.load(Relaxed));
        let silence = || format!("it has not answered for {:.1} s", waited as f64 / 1e9);
        self.error.lock().clone().or_else(|| (waited > patience).then(silence))
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_slow_yield_ends_the_spinning_for_a_hundred_times_as_long() {
        let (link, ms) = (StoreLink::new(crossbeam::channel::unbounded().0), 1_000_000);
        assert!(link.on_yielded(0, ms) && !link.on_yielded(0, 4 * ms));
        assert!(!link.may_spin(403 * ms) && link.may_spin(404 * ms));
    }
}
