//! Keyed locks. A key's home shard keeps its queue, and only while it is held or wanted.
//!
//! The grant is a reply that carries the guard. A reply that nobody collects is dropped, and that
//! releases the lock, so no waiter that gives up can leave it held.
//!
//! In a cluster a node grants a lock only while it has the key's entry in the directory. It gives that
//! up when nobody here waits, or after one holder if another node has asked.

use crate::Error;
use crate::protocol::data::{
    Entry, LockGrant, LockRequest, Owner, Packet, Port, Resource, Signal, after,
};
use crate::protocol::env::{Alarm, Env, Incident, NO_DIRECTORY};
use crate::protocol::store::{AlarmKey, Key};
use std::collections::{BTreeMap, BTreeSet, VecDeque};

#[derive(Default)]
struct Lock {
    waiters: VecDeque<LockRequest>,
    /// With the number of its grant.
    holder: Option<(LockRequest, u64)>,
    /// Of this node's entry, if it has one.
    epoch: Option<u64>,
    /// The open swap's query, and the owner that it would write.
    swap: Option<(u64, Option<Owner>)>,
    /// The home shards on other nodes that wait for it.
    rivals: BTreeSet<Port>,
    /// It has had a holder under this entry.
    served: bool,
    /// No swap is tried before this, unless the entry is reported free.
    pause: Option<AlarmKey>,
}

#[derive(Default)]
pub struct Locks {
    /// By key, and by whether the lock is this node's alone.
    table: BTreeMap<(u64, bool), Lock>,
    /// The keys that were held when the lease ended, until the directory has answered for them.
    doubtful: BTreeSet<u64>,
    /// The shards that wait for those answers.
    askers: Vec<Port>,
}

impl Locks {
    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn on_lock(&mut self, env: &mut Env, key: u64, request: LockRequest) {
        let name = (key, request.local);
        if self.len() >= env.config().max_calls && !self.table.contains_key(&name) {
            return env.reply(request.caller, Err(Error::Overloaded("max_calls")));
        }
        self.table.entry(name).or_default().waiters.push_back(request);
        self.advance(env, name);
    }

    pub fn on_cancel_lock(&mut self, env: &mut Env, from: Port, key: u64, call: Key) {
        for name in [(key, false), (key, true)] {
            if let Some(Lock { waiters, .. }) = self.table.get_mut(&name)
                && let Some(at) =
                    waiters.iter().position(|w| (w.caller.port, w.caller.call) == (from, call))
            {
                waiters.remove(at);
                self.advance(env, name);
            }
        }
    }

    pub fn on_unlock(&mut self, env: &mut Env, key: u64, grant: u64) {
        for name in [(key, false), (key, true)] {
            if self
                .table
                .get_mut(&name)
                .and_then(|lock| lock.holder.take_if(|held| held.1 == grant))
                .is_some()
            {
                self.advance(env, name);
            }
        }
    }

    /// Takes the next step that the lock's state calls for.
    fn advance(&mut self, env: &mut Env, name @ (key, local): (u64, bool)) {
        let Some(lock) = self.table.get_mut(&name).filter(|lock| lock.swap.is_none()) else {
            return;
        };
        let resource = Resource::Lock(key);
        let yields = lock.served && !lock.rivals.is_empty() && !env.directory_gone();
        match if local || !env.in_cluster() { Some(None) } else { lock.epoch.map(Some) } {
            Some(Some(epoch)) if env.is_outdated(epoch) => {
                lock.swap = Some(env.swap_entry(resource, epoch, true))
            }
            Some(_) if lock.holder.is_some() => {}
            // A thread outside the engine would not pause with it.
            Some(Some(_)) if !env.may_act() => {}
            Some(epoch) if !yields && let Some(request) = lock.waiters.pop_front() => {
                let (engine, number, epoch) = (env.setup.engine, env.serial(), epoch.unwrap_or(0));
                (lock.holder, lock.served) = (Some((request, number)), true);
                env.reply(
                    request.caller,
                    Ok((request.guard)(LockGrant { engine, key, number, epoch })),
                );
            }
            Some(Some(epoch)) if !env.directory_gone() => {
                lock.swap = Some(env.swap_entry(resource, epoch, false))
            }
            None if !env.directory_gone()
                && (!lock.waiters.is_empty() || !lock.rivals.is_empty()) =>
            {
                if lock.pause.is_none() {
                    lock.swap = Some(env.swap_entry(resource, 0, true));
                }
            }
            _ => {
                let lock = self.table.remove(&name).expect("found above");
                env.alarms.cancel(lock.pause);
                lock.waiters.iter().for_each(|waiter| env.reply(waiter.caller, Err(NO_DIRECTORY)));
            }
        }
    }

    pub fn on_swapped(&mut self, env: &mut Env, key: u64, entry: Option<Entry>) {
        let lock = self.table.get_mut(&(key, false)).expect("a lock outlives its swap");
        let (_, owner) = lock.swap.take().expect("this is its answer");
        let (won, lease) =
            (entry.filter(|entry| Some(entry.owner) == owner), env.node_setup().lease);
        (lock.epoch, lock.served) = (won.map(|entry| entry.epoch), false);
        if won.is_none() {
            Self::end_hold(env, key, lock);
            let rivals = std::mem::take(&mut lock.rivals);
            match entry {
                // The late repeat of a swap may have left an entry of this node's own.
                Some(entry) if entry.owner.home == env.port || env.is_vacant(entry) => {
                    lock.rivals = rivals;
                    return lock.swap =
                        Some(env.swap_entry(Resource::Lock(key), entry.epoch, true));
                }
                Some(entry) if !lock.waiters.is_empty() => {
                    env.note("a lock that another node holds");
                    env.signal(entry.owner.home, Signal::WantLock { key });
                    // For when that node dies.
                    lock.pause = Some(env.alarms.set(after(env.now, lease / 16), Alarm::Lock(key)));
                }
                // So that a rival gets in first.
                None if !rivals.is_empty() => {
                    lock.pause = Some(env.alarms.set(after(env.now, lease / 512), Alarm::Lock(key)))
                }
                _ => {}
            }
            rivals.into_iter().for_each(|rival| env.signal(rival, Signal::LockFree { key }));
        }
        if won.is_none_or(|entry| !env.is_outdated(entry.epoch)) && self.doubtful.remove(&key) {
            self.answer_askers(env);
        }
        self.advance(env, (key, false));
    }

    /// The entry is not this node's, so whoever holds the lock must not go on.
    fn end_hold(env: &mut Env, key: u64, lock: &mut Lock) {
        if let Some((LockRequest { caller, task, .. }, _)) = lock.holder.take() {
            env.note("a lock lost with the lease");
            env.setup.incidents.record(
                env.now,
                Incident::LostLock,
                None,
                format_args!("key {key}"),
            );
            task.into_iter().for_each(|task| env.post(caller.port, Packet::Interrupt(task)));
        }
    }

    pub fn on_wanted(&mut self, env: &mut Env, from: Port, key: u64) {
        self.table.entry((key, false)).or_default().rivals.insert(from);
        self.try_again(env, key);
    }

    pub fn try_again(&mut self, env: &mut Env, key: u64) {
        env.alarms.cancel(self.table.get_mut(&(key, false)).and_then(|lock| lock.pause.take()));
        self.advance(env, (key, false));
    }

    /// For a change of the lease.
    pub fn review(&mut self, env: &mut Env) {
        for name @ (key, _) in self.table.keys().copied().collect::<Vec<_>>() {
            let lock = self.table.get_mut(&name).expect("listed above");
            let is_outdated = lock.epoch.is_some_and(|epoch| env.is_outdated(epoch));
            if env.directory_gone() {
                // A release may have been applied.
                let swap = lock.swap.take().and_then(|(query, _)| env.forget_query(query));
                if swap.is_some() || is_outdated {
                    lock.epoch = None;
                    Self::end_hold(env, key, lock);
                }
                self.doubtful.remove(&key);
            } else if is_outdated && lock.holder.is_some() {
                self.doubtful.insert(key);
            }
            self.advance(env, name);
        }
        self.answer_askers(env);
    }

    pub fn on_reclaim(&mut self, env: &mut Env, asker: Port) {
        self.askers.push(asker);
        self.answer_askers(env);
    }

    fn answer_askers(&mut self, env: &mut Env) {
        if self.doubtful.is_empty() {
            self.askers.drain(..).for_each(|asker| env.post(asker, Packet::LocksReclaimed));
        }
    }

    /// For a restarted directory.
    pub fn entries(&self, env: &Env) -> impl Iterator<Item = (Resource, Entry)> {
        self.table.iter().filter_map(|(&(key, _), lock)| {
            // One that is being released may have had another holder since.
            let is_sure = |epoch: &u64| !env.is_outdated(*epoch) && lock.swap.is_none();
            Some((
                Resource::Lock(key),
                Entry { owner: env.as_owner(), epoch: lock.epoch.filter(is_sure)? },
            ))
        })
    }
}
