//! The futures that run on a shard: suspended handlers, hooks, logins and callbacks.

use super::executor::poll_task;
use super::ready::{Ready, What};
use super::store::{IdMap, Slots};
use super::{Caller, Core, Key, Token, Work};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::Waker;

/// Why an actor is suspended.
#[derive(Clone, Copy)]
pub enum Job {
    Message,
    /// A repeating timer's message, which does not keep the actor from being idle.
    Tick,
    Start,
    Restart,
    Stop,
}

pub enum Body {
    /// Owns the actor's state until it ends.
    Actor(Work),
    Detached(Pin<Box<dyn Future<Output = ()>>>),
}

pub struct Task {
    /// Taken out while it is polled.
    pub body: Option<Body>,
    pub owner: Option<(u32, Job)>,
    pub caller: Option<Caller>,
    pub queued: bool,
    /// Calls that this task has awaited for long, some of which may have ended.
    pub long_waits: BTreeSet<Key>,
    pub last_probe: Option<Token>,
    /// It is in `Tasks::long_waiting`.
    listed: bool,
}

pub struct Tasks {
    pub(super) table: Slots<Task>,
    /// One for each index, kept across tasks: a stray wake costs only a poll.
    wakers: Vec<Option<Waker>>,
    make_waker: Box<dyn Fn(u32) -> Waker>,
    /// By their actors' slots, the tasks that have waited for a call for long.
    long_waiting: IdMap<Key>,
    pub(super) current: Option<Key>,
    /// What is left of the budget for [`run_callee`](super::run_callee) in this poll.
    pub(super) shortcuts: usize,
    /// Identifies the waker that is lent to the running task.
    lent: (*const (), *const ()),
}

#[inline(always)]
fn identity(waker: &Waker) -> (*const (), *const ()) {
    (waker.data(), std::ptr::from_ref(waker.vtable()).cast())
}

impl Tasks {
    pub fn new(make_waker: Box<dyn Fn(u32) -> Waker>, seed: u64) -> Self {
        let (lent, long_waiting) = (identity(Waker::noop()), IdMap::new(seed));
        let (table, wakers) = Default::default();
        Self { table, wakers, make_waker, long_waiting, current: None, shortcuts: 0, lent }
    }

    pub(super) fn insert(
        &mut self,
        body: Body,
        owner: Option<(u32, Job)>,
        caller: Option<Caller>,
    ) -> Key {
        let key = self.table.insert_with(|| Task {
            body: Some(body),
            owner,
            caller,
            queued: false,
            long_waits: BTreeSet::new(),
            last_probe: None,
            listed: false,
        });
        while self.wakers.len() <= key.index as usize {
            self.wakers.push(Some((self.make_waker)(self.wakers.len() as u32)));
        }
        key
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<Task> {
        let task = self.table.remove(key)?;
        if let (true, Some((slot, _))) = (task.listed, task.owner) {
            self.long_waiting.remove(slot.into());
        }
        Some(task)
    }

    /// Notes that an actor's task has waited for `call` for long.
    pub(super) fn note_long_wait(&mut self, key: Key, call: Key) {
        let task = &mut self.table[key.index];
        task.long_waits.insert(call);
        if let (false, Some((slot, _))) = (std::mem::replace(&mut task.listed, true), task.owner) {
            self.long_waiting.insert(slot.into(), key);
        }
    }

    /// The task of the actor in `slot`, if it could be part of a cycle.
    pub(super) fn long_waiting(&self, slot: u32) -> Option<u32> {
        Some(self.long_waiting.get(slot.into())?.index)
    }

    /// Marks the task as running, and lends out its waker until [`Tasks::end_poll`].
    #[inline(always)]
    pub(super) fn begin_poll(&mut self, key: Key) -> Waker {
        let waker = self.wakers[key.index as usize].take().expect("one poll runs at a time");
        (self.current, self.lent) = (Some(key), identity(&waker));
        waker
    }

    #[inline(always)]
    pub(super) fn end_poll(&mut self, key: Key, waker: Waker) {
        self.current = None;
        // The place is empty, so there is nothing to drop.
        std::mem::forget(self.wakers[key.index as usize].replace(waker));
    }

    #[inline(always)]
    pub(super) fn is_current_waker(&self, waker: &Waker) -> bool {
        self.current.is_some() && self.lent == identity(waker)
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }
}

impl Core {
    /// Runs `future` on this shard, on behalf of no actor.
    pub fn spawn_task(&mut self, future: Pin<Box<dyn Future<Output = ()>>>) -> Key {
        let key = self.tasks.insert(Body::Detached(future), None, None);
        self.wake_task(key.index);
        key
    }

    #[inline(always)]
    pub fn wake_task(&mut self, index: u32) {
        if let Some((_, task)) = self.tasks.table.at(index)
            && !std::mem::replace(&mut task.queued, true)
        {
            self.ready.push(|| Ready { run: poll_task, index, what: What::Task });
        }
    }

    pub(super) fn cancel_task(&mut self, key: Key) {
        if let Some(task) = self.tasks.remove(key) {
            self.defer(|| drop(task));
        }
    }
}
