//! Stands in for crossbeam's `SegQueue`, whose atomics loom cannot see. Like it, a push claims a
//! place and then fills it.

use super::{AtomicBool, AtomicUsize};
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

const MAX_PUSHES: usize = 4;

/// Loom does not see these locks, so they order nothing in a model.
#[derive_where(Default)]
pub struct SegQueue<T> {
    claimed: AtomicUsize,
    popped: Mutex<usize>,
    places: [(AtomicBool, Mutex<Option<T>>); MAX_PUSHES],
}

impl<T> SegQueue<T> {
    pub fn push(&self, item: T) {
        let (filled, place) = &self.places[self.claimed.fetch_add(1, AcqRel)];
        *place.lock() = Some(item);
        filled.store(true, Release);
    }

    /// Panics where the real queue would wait for a producer.
    pub fn pop(&self) -> Option<T> {
        if self.is_empty() {
            return None;
        }
        let (filled, place) = &self.places[*self.popped.lock()];
        assert!(filled.load(Acquire), "the consumer waits at a place that is not filled");
        *self.popped.lock() += 1;
        place.lock().take()
    }

    pub fn len(&self) -> usize {
        let popped = *self.popped.lock();
        self.claimed.load(Acquire).saturating_sub(popped)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
