//! The guard of a keyed lock.

use super::request::here_or;
use crate::protocol::LockGrant;

/// Holds a key from [`Handle::lock`](crate::Handle::lock) until it is dropped, on any thread.
#[derive(Debug)]
#[must_use = "dropping the guard releases the lock"]
pub struct LockGuard(pub(super) LockGrant);

impl LockGuard {
    /// The key that is held.
    pub fn key(&self) -> u64 {
        self.0.key
    }

    /// In a cluster, a fencing token: it is higher than that of any earlier holder on another node.
    /// It is 0 outside a cluster, and for a [`local_lock`](crate::Handle::local_lock).
    pub fn epoch(&self) -> u64 {
        self.0.epoch
    }
}

impl Drop for LockGuard {
    fn drop(&mut self) {
        let grant = self.0;
        here_or(grant.engine, |hub| hub.home(grant.key), move |core| core.unlock(grant));
    }
}
