//! Keyed locks. A key's home shard keeps its queue, and only while it is held.
//!
//! The grant is a reply that carries the guard. A reply that nobody collects is dropped, and that
//! releases the lock, so no waiter that gives up can leave it held.

use super::store::IdMap;
use super::{Caller, Core, Key, Packet, Port, Value};
use crate::Error;
use crate::id::EngineId;
use std::collections::VecDeque;

/// Takes the key, and the life of the node in which it is granted.
pub type MakeGuard = fn(EngineId, u64, u64) -> Value;

pub struct Locks(IdMap<VecDeque<(Caller, MakeGuard)>>);

impl Locks {
    pub fn new(seed: u64) -> Self {
        Self(IdMap::new(seed))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

impl Core {
    pub fn lock(&mut self, key: u64, caller: Caller, guard: MakeGuard) {
        self.post(self.home(key), Packet::Lock { key, caller, guard });
    }

    pub fn unlock(&mut self, key: u64, life: u64) {
        if life == self.life() {
            self.post(self.home(key), Packet::Unlock { key });
        }
    }

    pub(super) fn on_lock(&mut self, key: u64, caller: Caller, guard: MakeGuard) {
        if let Some(waiters) = self.locks.0.get_mut(key) {
            waiters.push_back((caller, guard));
        } else if self.locks.len() >= self.config().max_calls {
            self.reply(caller, Err(Error::Overloaded("max_calls")));
        } else {
            self.locks.0.insert(key, VecDeque::new());
            self.reply(caller, Ok(guard(self.setup.engine, key, self.life())));
        }
    }

    pub(super) fn on_cancel_lock(&mut self, from: Port, key: u64, call: Key) {
        if let Some(waiters) = self.locks.0.get_mut(key)
            && let Some(at) = waiters.iter().position(|(to, _)| (to.port, to.call) == (from, call))
        {
            waiters.remove(at);
        }
    }

    pub(super) fn on_unlock(&mut self, key: u64) {
        match self.locks.0.get_mut(key).and_then(VecDeque::pop_front) {
            Some((caller, guard)) => {
                self.reply(caller, Ok(guard(self.setup.engine, key, self.life())))
            }
            None => drop(self.locks.0.remove(key)),
        }
    }
}
