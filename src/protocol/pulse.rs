//! What a shard shows of its progress, for a watcher on another thread.

use super::Time;
use crate::ActorId;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Stands for "no actor". Every number is a valid id, and a flag beside it would cost each run a
/// second store. An actor with this id is merely never named.
const ANONYMOUS: u64 = 0xa5c3_19e7_6b4d_f281;
const RESTING: Time = Time::MAX;

/// Only the shard writes it. It has its cache lines to itself, since every run does.
#[repr(align(128))]
pub struct Pulse {
    beat: AtomicU64,
    running: AtomicU64,
}

impl Default for Pulse {
    fn default() -> Self {
        Self { beat: RESTING.into(), running: ANONYMOUS.into() }
    }
}

impl Pulse {
    /// The shard's loop has come round.
    #[inline]
    pub(super) fn beat(&self, now: Time) {
        self.beat.store(now, Relaxed);
        self.name_nobody();
    }

    /// No beat is owed until the next one.
    #[inline]
    pub fn rest(&self) {
        self.beat.store(RESTING, Relaxed);
    }

    #[inline(always)]
    pub(super) fn name(&self, id: ActorId) {
        self.running.store(id.get(), Relaxed);
    }

    /// Comes before any code of the user's that belongs to no actor.
    #[inline(always)]
    pub(super) fn name_nobody(&self) {
        self.running.store(ANONYMOUS, Relaxed);
    }

    /// `None` while the shard rests.
    pub fn last_beat(&self) -> Option<Time> {
        Some(self.beat.load(Relaxed)).filter(|&beat| beat != RESTING)
    }

    pub fn running(&self) -> Option<ActorId> {
        Some(self.running.load(Relaxed)).filter(|&id| id != ANONYMOUS).map(ActorId::new)
    }
}
