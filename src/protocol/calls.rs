//! The table in which every request of this shard ends, exactly once.

mod deadlines;

use super::alarms::AlarmKey;
use super::cluster::{MemberId, NO_LEASE};
use super::incidents::Incident;
use super::session::ClientCall;
use super::store::Slots;
use super::{Caller, Core, Key, Packet, Phase, Time, Value};
use crate::{ActorId, Error};
use std::collections::VecDeque;
use std::task::{Poll, Waker};

pub type Answer = Result<Value, Error>;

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

pub(super) enum Waiter {
    /// A future on this shard. A task's own waker is not stored, which saves two atomic operations.
    Future {
        task: Option<Key>,
        waker: Option<Waker>,
    },
    /// The answer, until that future collects it.
    Answered(Answer),
    Client(ClientCall),
    Callback(Box<dyn FnOnce(Answer)>),
}

impl Waiter {
    const UNPOLLED: Self = Self::Future { task: None, waker: None };
}

pub(super) struct Call {
    pub waiter: Waiter,
    pub awaits: Awaits,
    pub started: Time,
    /// The node that has the request, as of that many moves inside a mailbox.
    pub member: MemberId,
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

impl Calls {
    /// The call, if it still waits for its answer.
    #[inline]
    pub(super) fn open(&self, key: Key) -> Option<&Call> {
        self.table.get(key).filter(|call| !matches!(call.waiter, Waiter::Answered(_)))
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The key that the next call will have, if that is known.
    #[inline(always)]
    pub(super) fn next_key(&self) -> Option<Key> {
        self.table.next_key()
    }

    /// Removes a call whose waiter owns nothing, without a copy of it.
    #[inline(always)]
    fn vacate(&mut self, key: Key) {
        debug_assert!(self.table.get(key).is_some_and(|call| {
            matches!(call.waiter, Waiter::Client(_) | Waiter::Future { waker: None, .. })
        }));
        std::mem::forget(self.table.remove(key));
    }

    pub fn keys(&self) -> Vec<Key> {
        self.table.keys()
    }

    /// Notes where a request is, unless newer word has come. Returns whether it did.
    #[inline]
    pub(super) fn locate(&mut self, key: Key, hops: u16, member: MemberId) -> bool {
        let call = self.table.get_mut(key).filter(|call| hops >= call.hops);
        call.map(|call| (call.hops, call.member) = (hops, member)).is_some()
    }

    pub(super) fn located_at(&self, member: MemberId) -> Vec<Key> {
        let mut keys = self.keys();
        keys.retain(|&key| self.open(key).is_some_and(|call| call.member == member));
        keys
    }
}

impl Core {
    /// Opens a call for a future on this shard, which ends it with `poll_call` or `cancel_call`.
    #[inline(always)]
    pub fn open_call(&mut self, awaits: Awaits) -> Result<Caller, Error> {
        if self.refuses_calls || self.calls.len() >= self.config().max_calls {
            self.admit_past_limits(awaits)?;
        }
        Ok(self.insert_call(awaits, false, || Waiter::UNPOLLED))
    }

    #[cold]
    fn admit_past_limits(&self, awaits: Awaits) -> Result<(), Error> {
        match awaits {
            _ if self.shutdown.abandoned => Err(Error::ShuttingDown),
            // A sleep cannot fail, the backlog bounds waits for a window, and the owner must get in.
            Awaits::Sleep | Awaits::Window(_) | Awaits::Control => Ok(()),
            _ if self.phase() >= Phase::AwaitReplies => Err(Error::ShuttingDown),
            _ if self.refuses_calls => Err(NO_LEASE),
            _ if self.is_in_stop_hook() => Ok(()),
            _ => Err(Error::Overloaded("max_calls")),
        }
    }

    #[inline(always)]
    pub(super) fn insert_call(
        &mut self,
        awaits: Awaits,
        client: bool,
        waiter: impl FnOnce() -> Waiter,
    ) -> Caller {
        let call = self.calls.table.insert_with(|| Call {
            waiter: waiter(),
            awaits,
            member: self.port.member(),
            hops: 0,
            started: self.now,
            deadline: Time::MAX,
            alarm: None,
        });
        if self.calls.is_young.get(call.index as usize) != Some(&true) {
            self.note_young_call(call.index);
        }
        Caller::new(self.port, call, client)
    }

    /// Like [`Core::reply`], but writes the value straight to its place where it can.
    #[inline(always)]
    pub(super) fn reply_with<R: Send + 'static>(&mut self, to: Caller, value: R) {
        let (port, key, retried, client) = (to.port, to.call, to.retried.into(), to.client.into());
        if port != self.port {
            if let Some(outbox) = self.outboxes.within_node(self.port, port) {
                outbox.push(|| Packet::Reply {
                    call: key,
                    retried,
                    client,
                    answer: Ok(Value::new(value)),
                });
                self.written |= port.bit();
                return;
            }
        } else if client {
            return self.end_client_call(key, retried, Value::new(value));
        } else if let Some(Call { waiter, alarm: None, .. }) = self.calls.table.get_mut(key)
            && let Waiter::Future { task, waker: None } = *waiter
        {
            // What it replaces owns nothing.
            std::mem::forget(std::mem::replace(waiter, Waiter::Answered(Ok(Value::new(value)))));
            if let Some(task) = task {
                self.wake_task(task.index);
            }
            return;
        }
        self.reply(to, Ok(Value::new(value)));
    }

    /// Sends an answer. Replies never wait for a window.
    #[inline(never)]
    pub fn reply(&mut self, to: Caller, answer: Answer) {
        let (call, retried, client) = (to.call, to.retried.into(), to.client.into());
        if to.port == self.port {
            self.end_call(call, retried, answer);
        } else {
            self.post(to.port, Packet::Reply { call, retried, client, answer });
        }
    }

    /// Answers a request that carries no value back, if anybody asked.
    pub(super) fn acknowledge(&mut self, to: Option<Caller>, result: Result<(), Error>) {
        if let Some(to) = to {
            self.reply(to, result.map(Value::new));
        }
    }

    /// The usual case of [`Core::end_call`] for a client's request.
    #[inline(never)]
    pub(super) fn end_client_call(&mut self, key: Key, retried: bool, value: Value) {
        match self.calls.table.get(key) {
            Some(&Call { waiter: Waiter::Client(client), alarm: None, .. }) => {
                self.calls.vacate(key);
                self.answer_client(client, retried, Ok(&value));
            }
            _ => self.end_call(key, retried, Ok(value)),
        }
    }

    /// The first answer wins; any later one is dropped.
    pub(super) fn end_call(&mut self, key: Key, retried: bool, answer: Answer) {
        let Some(call) = self.calls.table.get_mut(key) else {
            answer.as_ref().inspect_err(|error| self.log(Incident::UnheardFailure, error)).ok();
            return self.note("a reply to a call that has ended");
        };
        if call.alarm.is_some() {
            self.alarms.cancel(call.alarm.take());
        }
        match &mut call.waiter {
            Waiter::Answered(_) => {}
            Waiter::Future { task, waker } => {
                let (task, waker) = (*task, waker.take());
                call.waiter = Waiter::Answered(answer);
                match (waker, task) {
                    (Some(waker), _) => self.defer(|| waker.wake()),
                    (None, Some(task)) => self.wake_task(task.index),
                    (None, None) => {}
                }
            }
            Waiter::Client(client) => {
                let client = *client;
                self.calls.vacate(key);
                self.answer_client(client, retried, answer.as_ref());
            }
            Waiter::Callback(_) => {
                if let Some(Call { waiter: Waiter::Callback(callback), .. }) =
                    self.calls.table.remove(key)
                {
                    self.defer(|| callback(answer));
                }
            }
        }
    }

    /// The usual cases of [`Core::poll_call`]: a task's own waker, and a reply that is a `T`.
    #[inline(always)]
    pub fn poll_reply<T: 'static>(&mut self, key: Key, waker: &Waker) -> Option<Poll<T>> {
        let waiter = &mut self.calls.table.get_mut(key)?.waiter;
        match waiter {
            Waiter::Future { task, waker: None } if self.tasks.is_current_waker(waker) => {
                *task = self.tasks.current;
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
                self.calls.vacate(key);
                reply
            }
            _ => None,
        }
    }

    pub fn poll_call(&mut self, key: Key, waker: &Waker) -> Poll<Answer> {
        if let Some(call) = self.calls.table.get_mut(key)
            && let Waiter::Future { task, waker: stored } = &mut call.waiter
        {
            *task = self.tasks.current;
            *stored = (!self.tasks.is_current_waker(waker)).then(|| waker.clone());
            return Poll::Pending;
        }
        match self.calls.table.remove(key) {
            Some(Call { waiter: Waiter::Answered(answer), .. }) => Poll::Ready(answer),
            _ => Poll::Ready(Err(Error::OutcomeUnknown)),
        }
    }

    /// Has the answer go to `callback`, for a waiter on another thread.
    pub fn redirect_call(&mut self, key: Key, callback: Box<dyn FnOnce(Answer)>) {
        if let Some(call) = self.calls.table.get_mut(key)
            && let Waiter::Answered(answer) =
                std::mem::replace(&mut call.waiter, Waiter::Callback(callback))
        {
            self.end_call(key, false, answer);
        }
    }

    /// Whether that request to `id` is on another node, or may go there.
    pub(super) fn is_remote_call(&self, call: &Call, id: ActorId) -> bool {
        call.member != self.port.member() || self.may_be_remote(id)
    }

    /// The calls, but for clients', whose requests are on another node or may go there.
    pub(super) fn remote_calls(&self) -> usize {
        let is_remote = |call: &&Call| match (call.awaits, &call.waiter) {
            (_, Waiter::Client(_)) => false,
            (Awaits::Actor(id), _) => self.is_remote_call(call, id),
            _ => false,
        };
        self.calls
            .keys()
            .into_iter()
            .filter_map(|key| self.calls.open(key))
            .filter(is_remote)
            .count()
    }

    /// Opens a call whose answer goes to `callback`.
    pub fn open_callback(&mut self, callback: impl FnOnce(Answer) + 'static) -> Caller {
        self.insert_call(Awaits::Other, false, || Waiter::Callback(Box::new(callback)))
    }

    /// Forgets a call whose answer nobody wants. Its request is not taken back.
    pub fn cancel_call(&mut self, key: Key) {
        self.leave_lock_queue(key);
        if let Some(call) = self.calls.table.remove(key) {
            self.alarms.cancel(call.alarm);
            if let Waiter::Answered(answer) = call.waiter {
                answer.as_ref().inspect_err(|error| self.log(Incident::UnheardFailure, error)).ok();
                // It may hold a lock's guard, whose release needs this shard.
                self.defer(|| drop(answer));
            }
        }
    }

    pub(super) fn leave_lock_queue(&mut self, call: Key) {
        if let Some(&Call { awaits: Awaits::Lock(key), .. }) = self.calls.open(call) {
            self.post(self.home(key), Packet::CancelLock { key, call });
        }
    }
}
