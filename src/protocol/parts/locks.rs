//! Keyed locks. A key's home shard keeps its queue, and only while it is held.
//!
//! The grant is a reply that carries the guard. A reply that nobody collects is dropped, and that
//! releases the lock, so no waiter that gives up can leave it held.

use crate::Error;
use crate::protocol::data::{Caller, MakeGuard, Port};
use crate::protocol::env::Env;
use crate::protocol::store::{IdMap, Key};
use std::collections::VecDeque;

pub struct Locks(IdMap<VecDeque<(Caller, MakeGuard)>>);

impl Locks {
    pub fn new(seed: u64) -> Self {
        Self(IdMap::new(seed))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn on_lock(&mut self, env: &mut Env, key: u64, caller: Caller, guard: MakeGuard) {
        if let Some(waiters) = self.0.get_mut(key) {
            waiters.push_back((caller, guard));
        } else if self.len() >= env.config().max_calls {
            env.reply(caller, Err(Error::Overloaded("max_calls")));
        } else {
            self.0.insert(key, VecDeque::new());
            env.reply(caller, Ok(guard(env.setup.engine, key, env.generation())));
        }
    }

    pub fn on_cancel_lock(&mut self, from: Port, key: u64, call: Key) {
        if let Some(waiters) = self.0.get_mut(key)
            && let Some(at) = waiters.iter().position(|(to, _)| (to.port, to.call) == (from, call))
        {
            waiters.remove(at);
        }
    }

    pub fn on_unlock(&mut self, env: &mut Env, key: u64) {
        match self.0.get_mut(key).and_then(VecDeque::pop_front) {
            Some((caller, guard)) => {
                env.reply(caller, Ok(guard(env.setup.engine, key, env.generation())))
            }
            None => drop(self.0.remove(key)),
        }
    }
}
