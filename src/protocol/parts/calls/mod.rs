//! The table in which every request of this shard ends, exactly once.

mod deadlines;

use crate::protocol::data::{Answer, Caller, ClientCall, MemberId, Packet, Time, Value, detour};
use crate::protocol::env::{Env, Incident};
use crate::protocol::store::{AlarmKey, Key, Slots};
use crate::{ActorId, Error};
use std::collections::VecDeque;
use std::task::{Poll, Waker};

/// What a call is waiting for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Awaits {
    Actor(ActorId),
    /// Room in the window of a message that is already on its way.
    Window(ActorId),
    Lock(u64),
    /// Its own deadline.
    Sleep,
    /// The engine's owner.
    Control,
    Other,
}

enum Waiter {
    /// A future on this shard. A task's own waker is not stored, which saves two atomic operations.
    Future { task: Option<Key>, waker: Option<Waker> },
    /// The answer, until that future collects it.
    Answered(Answer),
    /// A session.
    Client(ClientCall),
    /// Another thread.
    Callback(Box<dyn FnOnce(Answer)>),
}

impl Waiter {
    const UNPOLLED: Self = Self::Future { task: None, waker: None };
}

struct Call {
    waiter: Waiter,
    awaits: Awaits,
    started: Time,
    /// The node that has the request, as of that many moves inside a mailbox.
    member: MemberId,
    hops: u16,
    /// Set once the call has an alarm.
    deadline: Time,
    alarm: Option<AlarmKey>,
}

#[derive(Default)]
pub struct Calls {
    table: Slots<Call>,
    /// Most calls end before they need an alarm, so only their slots are noted, each once. These are
    /// looked at before any call in them can be due.
    young: VecDeque<u32>,
    is_young: Vec<bool>,
    review_at: Time,
    /// How many of `young` a review that has begun must still look at.
    unreviewed: usize,
}

/// A call that still waits for its answer.
#[derive(Clone, Copy)]
pub struct OpenCall {
    pub key: Key,
    pub awaits: Awaits,
    pub started: Time,
    /// The node that has the request.
    pub member: MemberId,
    /// The task that awaits it.
    pub task: Option<Key>,
    pub is_clients: bool,
}

/// Who must be told that a call has ended.
pub enum Ended {
    Task(Key),
    Client(ClientCall, Answer),
}

impl Calls {
    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub fn is_full(&self, env: &Env) -> bool {
        self.len() >= env.config().max_calls
    }

    /// The key that the next call will have, if that is known.
    #[inline(always)]
    pub fn next_key(&self) -> Option<Key> {
        self.table.next_key()
    }

    /// Whether the next call could be one of a visiting session.
    pub fn can_detour(&self, env: &Env) -> bool {
        let mut next = Key::NONE;
        next.index = self.next_key().map_or(self.table.capacity(), |key| key.index);
        Caller::new(env.port, next, true).by_way_of(Some(env.port)).is_some()
    }

    pub fn note_missed(&mut self, key: Key) {
        let key = detour(key).map_or(key, |(_, key)| key);
        if let Some(Call { waiter: Waiter::Client(client), .. }) = self.table.get_mut(key) {
            client.missed = true;
        }
    }

    /// The session of a client's call.
    #[inline]
    pub fn session_of(&self, key: Key) -> Option<Key> {
        let Waiter::Client(client) = &self.table.get(key)?.waiter else { return None };
        Some(client.session)
    }

    #[inline]
    fn waiting(&self, key: Key) -> Option<&Call> {
        self.table.get(key).filter(|call| !matches!(call.waiter, Waiter::Answered(_)))
    }

    pub fn get(&self, key: Key) -> Option<OpenCall> {
        let &Call { ref waiter, awaits, started, member, .. } = self.waiting(key)?;
        let task = if let Waiter::Future { task, .. } = *waiter { task } else { None };
        let is_clients = matches!(waiter, Waiter::Client(_));
        Some(OpenCall { key, awaits, started, member, task, is_clients })
    }

    pub fn all(&self) -> impl Iterator<Item = OpenCall> {
        self.table.keys().into_iter().filter_map(|key| self.get(key))
    }

    /// For a future on this shard, which ends it with `poll` or `cancel`.
    #[inline(always)]
    pub fn open_for_future(&mut self, env: &Env, awaits: Awaits) -> Caller {
        self.insert_call(env, awaits, false, || Waiter::UNPOLLED)
    }

    #[inline(always)]
    pub fn open_for_client(&mut self, env: &Env, id: ActorId, call: ClientCall) -> Caller {
        self.insert_call(env, Awaits::Actor(id), true, || Waiter::Client(call))
    }

    /// Opens a call whose answer goes to `callback`.
    pub fn open_callback(&mut self, env: &Env, callback: impl FnOnce(Answer) + 'static) -> Caller {
        self.insert_call(env, Awaits::Other, false, || Waiter::Callback(Box::new(callback)))
    }

    #[inline(always)]
    fn insert_call(
        &mut self,
        env: &Env,
        awaits: Awaits,
        client: bool,
        waiter: impl FnOnce() -> Waiter,
    ) -> Caller {
        let call = self.table.insert_with(|| Call {
            waiter: waiter(),
            awaits,
            member: env.port.member(),
            hops: 0,
            started: env.now,
            deadline: Time::MAX,
            alarm: None,
        });
        if self.is_young.get(call.index as usize) != Some(&true) {
            self.note_young_call(env, call.index);
        }
        Caller::new(env.port, call, client)
    }

    /// Removes a call whose waiter owns nothing, without a copy of it.
    #[inline(always)]
    fn vacate(&mut self, key: Key) {
        debug_assert!(self.table.get(key).is_some_and(|call| {
            matches!(call.waiter, Waiter::Client(_) | Waiter::Future { waker: None, .. })
        }));
        std::mem::forget(self.table.remove(key));
    }

    /// Notes where a request is, unless a newer report has come. Returns whether it did.
    #[inline]
    pub fn locate(&mut self, key: Key, hops: u16, member: MemberId) -> bool {
        let key = detour(key).map_or(key, |(_, key)| key);
        let call = self.table.get_mut(key).filter(|call| hops >= call.hops);
        call.map(|call| (call.hops, call.member) = (hops, member)).is_some()
    }

    /// The usual case of [`Calls::end`] for a client's request.
    #[inline(always)]
    pub fn end_for_client(&mut self, key: Key) -> Option<ClientCall> {
        let &Call { waiter: Waiter::Client(client), alarm: None, .. } = self.table.get(key)? else {
            return None;
        };
        self.vacate(key);
        Some(client)
    }

    /// The usual case for a task's, which writes the value straight to its place. Any other hands it back.
    #[inline(always)]
    pub fn answer_task<R: Send + 'static>(&mut self, key: Key, value: R) -> Result<Option<Key>, R> {
        let Some(Call { waiter, alarm: None, .. }) = self.table.get_mut(key) else {
            return Err(value);
        };
        let Waiter::Future { task, waker: None } = *waiter else { return Err(value) };
        // What it replaces owns nothing.
        std::mem::forget(std::mem::replace(waiter, Waiter::Answered(Ok(Value::new(value)))));
        Ok(task)
    }

    /// The first answer wins; any later one is dropped.
    #[inline(always)]
    pub fn end(&mut self, env: &mut Env, key: Key, answer: Answer) -> Option<Ended> {
        let Some(call) = self.table.get_mut(key) else {
            answer.as_ref().inspect_err(|error| env.log(Incident::UnheardFailure, error)).ok();
            env.note("a reply to a call that has ended");
            return None;
        };
        if call.alarm.is_some() {
            env.alarms.cancel(call.alarm.take());
        }
        match &mut call.waiter {
            Waiter::Answered(_) => {}
            Waiter::Future { task, waker } => {
                let (task, waker) = (*task, waker.take());
                call.waiter = Waiter::Answered(answer);
                let Some(waker) = waker else { return task.map(Ended::Task) };
                env.defer(|| waker.wake());
            }
            &mut Waiter::Client(client) => {
                self.vacate(key);
                return Some(Ended::Client(client, answer));
            }
            Waiter::Callback(_) => {
                if let Some(Call { waiter: Waiter::Callback(callback), .. }) =
                    self.table.remove(key)
                {
                    env.defer(|| callback(answer));
                }
            }
        }
        None
    }

    /// Ends with `OutcomeUnknown` the calls whose answers will not come.
    pub fn give_up(&self, env: &mut Env, is_lost: impl Fn(&OpenCall) -> bool) {
        for OpenCall { key, .. } in self.all().filter(is_lost) {
            env.reply(Caller::new(env.port, key, false), Err(Error::OutcomeUnknown));
        }
    }

    /// The usual cases of [`Calls::poll`]: a task that polls with its own waker, and a reply that is a `T`.
    #[inline(always)]
    pub fn poll_reply<T: 'static>(
        &mut self,
        key: Key,
        own_task: impl FnOnce() -> Option<Key>,
    ) -> Option<Poll<T>> {
        let waiter = &mut self.table.get_mut(key)?.waiter;
        match waiter {
            Waiter::Future { task, waker: None } => {
                *task = Some(own_task()?);
                Some(Poll::Pending)
            }
            Waiter::Answered(Ok(value)) if value.get::<T>().is_some() => {
                let reply = match std::mem::replace(waiter, Waiter::UNPOLLED) {
                    Waiter::Answered(Ok(value)) => Some(Poll::Ready(value.expect())),
                    // Not dropped, or the value could not stay in registers.
                    impossible => {
                        std::mem::forget(impossible);
                        None
                    }
                };
                self.vacate(key);
                reply
            }
            _ => None,
        }
    }

    /// `waker` is absent if it is the task's own.
    pub fn poll(&mut self, key: Key, task: Option<Key>, waker: Option<&Waker>) -> Poll<Answer> {
        if let Some(Call { waiter: waiter @ Waiter::Future { .. }, .. }) = self.table.get_mut(key) {
            *waiter = Waiter::Future { task, waker: waker.cloned() };
            return Poll::Pending;
        }
        match self.table.remove(key) {
            Some(Call { waiter: Waiter::Answered(answer), .. }) => Poll::Ready(answer),
            _ => Poll::Ready(Err(Error::OutcomeUnknown)),
        }
    }

    /// Has the answer go to `callback`, for a waiter on another thread.
    pub fn redirect_call(&mut self, env: &mut Env, key: Key, callback: Box<dyn FnOnce(Answer)>) {
        if let Some(call) = self.table.get_mut(key)
            && let Waiter::Answered(answer) =
                std::mem::replace(&mut call.waiter, Waiter::Callback(callback))
        {
            self.end(env, key, answer);
        }
    }

    /// Forgets a call whose answer nobody wants. Its request is not taken back.
    pub fn cancel_call(&mut self, env: &mut Env, key: Key) {
        self.leave_lock_queue(env, key);
        if let Some(call) = self.table.remove(key) {
            env.alarms.cancel(call.alarm);
            if let Waiter::Answered(answer) = call.waiter {
                answer.as_ref().inspect_err(|error| env.log(Incident::UnheardFailure, error)).ok();
                // It may hold a lock's guard, whose release needs this shard.
                env.defer(|| drop(answer));
            }
        }
    }

    pub fn leave_lock_queue(&mut self, env: &mut Env, call: Key) {
        if let Some(&Call { awaits: Awaits::Lock(key), .. }) = self.waiting(call) {
            env.post(env.home(key), Packet::CancelLock(key, call));
        }
    }
}
