//! The way from the shards to the store's thread, and what that thread shows of its health.

use crate::protocol::{LeaseState, StoreRequest, Time};
use crossbeam::channel::Sender;
use parking_lot::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// A store that takes longer is reported as away.
const PATIENCE_NS: Time = 5_000_000_000;

pub struct StoreMessage {
    pub shard: usize,
    pub requests: Vec<StoreRequest>,
}

pub struct StoreLink {
    /// `None` ends the thread.
    pub queue: Sender<Option<StoreMessage>>,
    error: Mutex<Option<String>>,
    busy_since: AtomicU64,
    overdue: AtomicU64,
    /// The revision of the members and the end of the lease, as they were last published.
    standing: Mutex<(u64, Time)>,
    cluster_changes: AtomicU64,
}

impl StoreLink {
    pub fn new(queue: Sender<Option<StoreMessage>>) -> Self {
        let (error, overdue, standing, cluster_changes) = Default::default();
        Self { queue, error, busy_since: Time::MAX.into(), overdue, standing, cluster_changes }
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
