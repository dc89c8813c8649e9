//! The futures that run on a shard: suspended handlers, hooks, logins and callbacks.

use super::core::Ready;
use super::store::Slots;
use super::{Caller, Core, Key, Token, Work};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::Waker;

/// Why an actor is suspended.
#[derive(Clone, Copy)]
pub enum Job {
    Message,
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
}

pub struct Tasks {
    pub(super) table: Slots<Task>,
    /// One for each index, kept across tasks: a stray wake costs only a poll.
    wakers: Vec<Option<Waker>>,
    make_waker: Box<dyn Fn(u32) -> Waker>,
    pub(super) current: Option<Key>,
    /// Identifies the waker that is lent to the running task.
    lent: (*const (), *const ()),
}

fn identity(waker: &Waker) -> (*const (), *const ()) {
    (waker.data(), std::ptr::from_ref(waker.vtable()).cast())
}

impl Tasks {
    pub fn new(make_waker: Box<dyn Fn(u32) -> Waker>) -> Self {
        let lent = identity(Waker::noop());
        Self { table: Slots::default(), wakers: Vec::new(), make_waker, current: None, lent }
    }

    pub(super) fn insert(
        &mut self,
        body: Body,
        owner: Option<(u32, Job)>,
        caller: Option<Caller>,
    ) -> Key {
        let (long_waits, last_probe) = (BTreeSet::new(), None);
        self.table.insert(Task {
            body: Some(body),
            owner,
            caller,
            queued: false,
            long_waits,
            last_probe,
        })
    }

    /// Marks the task as running, and lends out its waker until [`Tasks::end_poll`].
    pub(super) fn begin_poll(&mut self, key: Key) -> Waker {
        let index = key.index as usize;
        if self.wakers.len() <= index {
            self.wakers.resize(index + 1, None);
        }
        let waker = self.wakers[index].take().unwrap_or_else(|| (self.make_waker)(key.index));
        (self.current, self.lent) = (Some(key), identity(&waker));
        waker
    }

    pub(super) fn end_poll(&mut self, key: Key, waker: Waker) {
        self.current = None;
        self.wakers[key.index as usize] = Some(waker);
    }

    #[inline]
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

    #[inline]
    pub fn wake_task(&mut self, index: u32) {
        if self.tasks.table.key_at(index).is_some()
            && !std::mem::replace(&mut self.tasks.table[index].queued, true)
        {
            self.ready.push_back(Ready::Task(index));
        }
    }

    pub(super) fn cancel_task(&mut self, key: Key) {
        if let Some(task) = self.tasks.table.remove(key) {
            self.defer(|| drop(task));
        }
    }
}
