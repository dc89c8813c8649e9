//! The way from the shards to the store's thread, and what that thread shows of its health.

use crate::protocol::{StoreRequest, Time};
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
}

impl StoreLink {
    pub fn new(queue: Sender<Option<StoreMessage>>) -> Self {
        Self { queue, error: Mutex::new(None), busy_since: Time::MAX.into() }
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
        let waited = now.saturating_sub(self.busy_since.load(Relaxed));
        let silence = || format!("it has not answered for {} s", waited / 1_000_000_000);
        self.error.lock().clone().or_else(|| (waited > PATIENCE_NS).then(silence))
    }
}
