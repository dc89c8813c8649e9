//! Sleeping and waking without a lost wake, and without a system call for a shard that is awake.
//!
//! The sleeper writes its flag and then reads the queues; a producer writes a queue and then reads
//! the flag. With a full fence between each write and read, at least one sees the other.

use crate::sync::{AtomicBool, fence};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub struct Parker {
    asleep: AtomicBool,
    wake: Box<dyn Fn() + Send + Sync>,
}

impl Parker {
    /// A call of `wake` must end the present sleep, or else the next one.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Self {
        Self { asleep: AtomicBool::new(false), wake: Box::new(wake) }
    }

    /// Call it after publishing work for the shard.
    #[inline]
    pub fn ring(&self) {
        self.wake_if_asleep();
    }

    /// The same, and says whether the shard had to be woken.
    #[inline]
    pub fn wake_if_asleep(&self) -> bool {
        fence(SeqCst);
        // Not a swap: loom lets a swap that finds `false` overwrite a later store, as no machine does.
        let take_flag = || self.asleep.compare_exchange(true, false, Relaxed, Relaxed).is_ok();
        (self.asleep.load(Relaxed) && take_flag()).then(&self.wake).is_some()
    }

    /// Returns true if the shard may sleep: `has_work` found nothing, and any later work will wake it.
    pub fn prepare_to_sleep(&self, has_work: impl FnOnce() -> bool) -> bool {
        self.asleep.store(true, Relaxed);
        fence(SeqCst);
        !has_work()
    }

    /// Follows every `prepare_to_sleep`, whether or not the shard slept.
    pub fn woken(&self) {
        self.asleep.store(false, Relaxed);
    }
}
