//! The futures that run on a shard: suspended handlers, hooks, logins and callbacks.

use crate::protocol::data::{Caller, Ready, TaskKind, Token, Work, interrupt};
use crate::protocol::env::Env;
use crate::protocol::store::{IdMap, Key, Slots};
use std::collections::BTreeSet;
use std::pin::Pin;
use std::task::Waker;

pub type MakeWaker = Box<dyn Fn(u32) -> Waker>;
/// The slot of the actor whose state a task has, and what for.
pub type TaskOwner = (u32, TaskKind);

pub enum Body {
    /// Owns the actor's state until it ends.
    Actor(Work),
    Detached(Pin<Box<dyn Future<Output = ()>>>),
}

struct Task {
    /// Taken out while it is polled.
    body: Option<Body>,
    owner: Option<TaskOwner>,
    caller: Option<Caller>,
    queued: bool,
    long_waits: Option<Box<LongWaits>>,
}

#[derive(Default)]
struct LongWaits {
    /// Calls that a task has awaited for long, some of which may have ended.
    calls: BTreeSet<Key>,
    last_probe: Option<Token>,
}

pub struct Tasks {
    table: Slots<Task>,
    /// One for each index, kept across tasks: a stray wake costs only a poll.
    wakers: Vec<Option<Waker>>,
    make_waker: MakeWaker,
    /// By their actors' slots, the tasks that have waited for a call for long.
    long_waiting: IdMap<Key>,
    polled: Option<Key>,
    /// What is left of the budget for `run_callee` in this poll.
    shortcuts: usize,
    /// Identifies the waker that is lent to the running task.
    lent: (*const (), *const ()),
}

#[inline(always)]
fn identity(waker: &Waker) -> (*const (), *const ()) {
    (waker.data(), std::ptr::from_ref(waker.vtable()).cast())
}

impl Tasks {
    pub fn new(make_waker: MakeWaker, seed: u64) -> Self {
        let (lent, long_waiting) = (identity(Waker::noop()), IdMap::new(seed));
        let (table, wakers) = Default::default();
        Self { table, wakers, make_waker, long_waiting, polled: None, shortcuts: 0, lent }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    fn insert(&mut self, body: Option<Body>, owner: Option<TaskOwner>) -> Key {
        let task = || Task { body, owner, caller: None, queued: false, long_waits: None };
        let key = self.table.insert_with(task);
        if self.wakers.len() <= key.index as usize {
            self.add_wakers(key.index);
        }
        key
    }

    #[cold]
    fn add_wakers(&mut self, last: u32) {
        self.wakers.extend((self.wakers.len() as u32..=last).map(&self.make_waker).map(Some));
    }

    /// Makes a running task, whose body its caller keeps until it is suspended.
    #[inline(always)]
    pub fn begin_first_poll(&mut self, owner: TaskOwner) -> (Key, Waker) {
        let key = self.insert(None, Some(owner));
        (key, self.lend_waker(key, 0))
    }

    /// It has ended without ever being suspended.
    #[inline(always)]
    pub fn end_first_poll(&mut self, key: Key, waker: Waker) {
        self.end_poll(key, waker);
        // So it has no body and no long waits to drop.
        std::mem::forget(self.table.remove(key));
    }

    pub fn set_caller(&mut self, key: Key, caller: Option<Caller>) {
        self.table[key.index].caller = caller;
    }

    #[inline(always)]
    fn lend_waker(&mut self, key: Key, shortcuts: usize) -> Waker {
        let waker = self.wakers[key.index as usize].take().expect("one poll runs at a time");
        (self.polled, self.lent, self.shortcuts) = (Some(key), identity(&waker), shortcuts);
        waker
    }

    /// Runs `future` on this shard, on behalf of no actor.
    pub fn spawn(&mut self, env: &mut Env, future: Pin<Box<dyn Future<Output = ()>>>) -> Key {
        let key = self.insert(Some(Body::Detached(future)), None);
        self.wake(env, key.index);
        key
    }

    #[inline(always)]
    pub fn wake(&mut self, env: &mut Env, index: u32) {
        if let Some((_, task)) = self.table.at(index)
            && !std::mem::replace(&mut task.queued, true)
        {
            env.ready.push(|| Ready::task(index));
        }
    }

    fn remove(&mut self, key: Key) -> Option<Task> {
        let task = self.table.remove(key)?;
        if let Some((slot, _)) = task.owner.filter(|_| self.long_waiting.len() > 0) {
            self.long_waiting.remove(slot.into());
        }
        Some(task)
    }

    /// Removes a task that has ended, and returns who waits for it.
    pub fn finish(&mut self, key: Key) -> Option<Caller> {
        self.remove(key)?.caller
    }

    /// Returns who waited for it.
    pub fn cancel(&mut self, env: &mut Env, key: Key) -> Option<Caller> {
        let Task { body, caller, .. } = self.remove(key)?;
        env.defer(|| drop(body));
        caller
    }

    /// Ends an actor's handler or hook where it is suspended. The actor keeps its state.
    pub fn interrupt(&mut self, env: &mut Env, key: Key) {
        if let Some(task) = self.table.get_mut(key)
            && let Some(Body::Actor(work)) =
                task.body.take_if(|body| matches!(body, Body::Actor(_)))
        {
            task.body = Some(Body::Actor(interrupt(work)));
            self.wake(env, key.index);
        }
    }

    /// Those that hold an actor's state.
    pub fn of_actors(&self) -> Vec<(Key, TaskKind)> {
        let job = |key| Some((key, self.owner(key)?.1));
        self.table.keys().into_iter().filter_map(job).collect()
    }

    /// The slot of the task's actor.
    pub fn owner(&self, key: Key) -> Option<TaskOwner> {
        self.table.get(key)?.owner
    }

    pub fn is_detached(&self, index: u32) -> bool {
        self.table.peek(index).is_none_or(|task| task.owner.is_none())
    }

    /// Marks the task as running, and lends out its body and waker until [`Tasks::end_poll`].
    #[inline(always)]
    pub fn begin_poll(
        &mut self,
        index: u32,
        shortcuts: usize,
    ) -> Option<(Key, Body, Option<TaskOwner>, Waker)> {
        let (key, task) = self.table.at(index)?;
        task.queued = false;
        let body = task.body.take().expect("one poll runs at a time");
        let owner = task.owner;
        Some((key, body, owner, self.lend_waker(key, shortcuts)))
    }

    /// Returns what is left of its shortcuts.
    #[inline(always)]
    pub fn end_poll(&mut self, key: Key, waker: Waker) -> usize {
        self.polled = None;
        // The place is empty, so there is nothing to drop.
        std::mem::forget(self.wakers[key.index as usize].replace(waker));
        self.shortcuts
    }

    /// Takes back the body of a task that has not ended.
    #[inline(always)]
    pub fn suspend(&mut self, env: &mut Env, key: Key, body: Body) {
        match self.table.get_mut(key) {
            // The place is empty, so there is nothing to drop.
            Some(task) => std::mem::forget(task.body.replace(body)),
            None => env.defer(|| drop(body)),
        }
    }

    pub fn polled(&self) -> Option<Key> {
        self.polled
    }

    /// The running task, if `waker` is its own.
    #[inline(always)]
    pub fn polled_by(&self, waker: &Waker) -> Option<Key> {
        self.polled.filter(|_| self.lent == identity(waker))
    }

    /// Sets the running task aside, if it may run a callee. Returns it with the budget for that.
    #[inline(always)]
    pub fn begin_shortcut(&mut self, waker: &Waker) -> Option<(Key, usize)> {
        let task = self.polled_by(waker).filter(|_| self.shortcuts > 0)?;
        self.polled = None;
        Some((task, self.shortcuts))
    }

    #[inline(always)]
    pub fn end_shortcut(&mut self, task: Key, budget: usize) {
        (self.polled, self.shortcuts) = (Some(task), budget);
    }

    /// Notes that an actor's task has waited for `call` for long.
    pub fn note_long_wait(&mut self, key: Key, call: Key) {
        let task = &mut self.table[key.index];
        task.long_waits.get_or_insert_default().calls.insert(call);
        task.owner.map(|(slot, _)| self.long_waiting.insert(slot.into(), key));
    }

    /// The task of the actor in `slot`, with its caller, if it could be part of a cycle.
    pub fn long_waiting(&self, slot: u32) -> Option<(Key, Option<Caller>)> {
        let &key = self.long_waiting.get(slot.into())?;
        Some((key, self.table[key.index].caller))
    }

    /// The task's long waits that are still open, or none if this probe has just been here.
    pub fn visit(&mut self, key: Key, probe: Token, is_open: impl Fn(Key) -> bool) -> Vec<Key> {
        let waits = self.table[key.index].long_waits.get_or_insert_default();
        if waits.last_probe.replace(probe) == Some(probe) {
            return Vec::new();
        }
        waits.calls.retain(|&call| is_open(call));
        waits.calls.iter().copied().collect()
    }
}
