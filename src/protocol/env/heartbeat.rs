//! What a shard shows of its progress, for a watcher on another thread.

use crate::ActorId;
use crate::protocol::data::Time;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// Stands for "no actor". Every number is a valid id, and a flag beside it would cost each run a
/// second store. An actor with this id is merely never named.
const ANONYMOUS: u64 = 0xa5c3_19e7_6b4d_f281;
const RESTING: Time = Time::MAX;

/// Only the shard writes it. It has its cache lines to itself, since every run does.
#[repr(align(128))]
pub struct Heartbeat {
    beat: AtomicU64,
    running: AtomicU64,
    actors: AtomicU64,
    senders: AtomicU64,
    steps: AtomicU64,
    running_hooks: AtomicU64,
}

impl Default for Heartbeat {
    fn default() -> Self {
        let (actors, senders, steps, running_hooks) = Default::default();
        Self {
            beat: RESTING.into(),
            running: ANONYMOUS.into(),
            actors,
            senders,
            steps,
            running_hooks,
        }
    }
}

impl Heartbeat {
    /// The shard's loop has come round.
    #[inline]
    pub fn beat(&self, now: Time) {
        self.beat.store(now, Relaxed);
        self.name_nobody();
    }

    /// No beat is owed until the next one.
    #[inline]
    pub fn rest(&self) {
        self.beat.store(RESTING, Relaxed);
    }

    #[inline(always)]
    pub fn name(&self, id: ActorId) {
        self.running.store(id.get(), Relaxed);
    }

    /// Comes before any code of the user's that belongs to no actor.
    #[inline(always)]
    pub fn name_nobody(&self) {
        self.running.store(ANONYMOUS, Relaxed);
    }

    #[inline]
    pub fn show_actors(&self, count: usize) {
        self.actors.store(count as u64, Relaxed);
    }

    pub fn show_senders(&self, count: usize) {
        self.senders.store(count as u64, Relaxed);
    }

    /// As of their last sweep.
    pub fn senders(&self) -> u64 {
        self.senders.load(Relaxed)
    }

    pub fn show_shutdown(&self, steps: u64, running_hooks: u64) {
        self.steps.store(steps, Relaxed);
        self.running_hooks.store(running_hooks, Relaxed);
    }

    /// As of the end of the last turn.
    pub fn actors(&self) -> u64 {
        self.actors.load(Relaxed)
    }

    /// The steps of its shutdown so far, and the `stopped` hooks that are running.
    pub fn shutdown(&self) -> (u64, u64) {
        (self.steps.load(Relaxed), self.running_hooks.load(Relaxed))
    }

    /// `None` while the shard rests.
    pub fn last_beat(&self) -> Option<Time> {
        Some(self.beat.load(Relaxed)).filter(|&beat| beat != RESTING)
    }

    pub fn running(&self) -> Option<ActorId> {
        Some(self.running.load(Relaxed)).filter(|&id| id != ANONYMOUS).map(ActorId::new)
    }
}
