//! The guard of a keyed lock.

use super::request::here_or;
use crate::id::EngineId;

/// Holds a key from [`Handle::lock`](crate::Handle::lock) until it is dropped, on any thread.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct LockGuard {
    engine: EngineId,
    key: u64,
    generation: u64,
}

impl LockGuard {
    pub(super) fn new(engine: EngineId, key: u64, generation: u64) -> Self {
        Self { engine, key, generation }
    }

    /// The key that is held.
    pub fn key(&self) -> u64 {
        self.key
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let Self { key, generation, .. } = *self;
        here_or(self.engine, |hub| hub.home(key), move |core| core.unlock(key, generation));
    }
}
