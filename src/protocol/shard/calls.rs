//! A call from code on this shard, from its opening to its answer.

use super::Core;
use crate::protocol::data::{Answer, Caller, LockGrant, LockRequest, Packet, Value};
use crate::protocol::env::{NO_LEASE, Phase};
use crate::protocol::parts::{Awaits, Ended};
use crate::protocol::store::Key;
use crate::{Error, Result};
use std::task::{Poll, Waker};

impl Core {
    /// Opens a call for a future on this shard.
    #[inline(always)]
    pub fn open_call(&mut self, awaits: Awaits) -> Result<Caller> {
        if self.env.refuses_calls || self.calls.is_full(&self.env) {
            self.admit_past_limits(awaits)?;
        }
        Ok(self.calls.open_for_future(&self.env, awaits))
    }

    #[cold]
    fn admit_past_limits(&self, awaits: Awaits) -> Result {
        match awaits {
            _ if self.env.shutdown.abandoned => Err(Error::ShuttingDown),
            // A sleep cannot fail, the backlog bounds waits for a window, and the owner must get in.
            Awaits::Sleep | Awaits::Window(_) | Awaits::Control => Ok(()),
            _ if self.env.phase() >= Phase::AwaitReplies => Err(Error::ShuttingDown),
            _ if self.env.refuses_calls => Err(NO_LEASE),
            _ if self.actors.is_in_stop_hook(&self.env) => Ok(()),
            _ => Err(Error::Overloaded("max_calls")),
        }
    }

    /// Sends an answer. Replies never wait for a window.
    #[inline(never)]
    pub fn reply(&mut self, to: Caller, answer: Answer) {
        if to.port == self.env.port {
            self.end_call(to.call, to.retried.into(), answer);
        } else {
            self.env.reply(to, answer);
        }
        self.settle();
    }

    #[inline(never)]
    pub(super) fn end_call(&mut self, key: Key, retried: bool, answer: Answer) {
        match self.calls.end(&mut self.env, key, answer) {
            None => {}
            Some(Ended::Task(task)) => self.tasks.wake(&mut self.env, task.index),
            Some(Ended::Client(client, answer)) => {
                self.sessions.answer_client(&mut self.env, client, retried, answer.as_ref());
                self.settle();
            }
        }
    }

    /// The usual cases of [`Core::poll_call`].
    #[inline(always)]
    pub fn poll_reply<T: 'static>(&mut self, key: Key, waker: &Waker) -> Option<Poll<T>> {
        self.calls.poll_reply(key, || self.tasks.polled_by(waker))
    }

    pub fn poll_call(&mut self, key: Key, waker: &Waker) -> Poll<Answer> {
        let foreign = self.tasks.polled_by(waker).is_none().then_some(waker);
        self.calls.poll(key, self.tasks.polled(), foreign)
    }

    pub fn lock(&mut self, key: u64, local: bool, caller: Caller, guard: fn(LockGrant) -> Value) {
        let request = LockRequest { caller, task: self.tasks.polled(), local, guard };
        self.env.post(self.env.home(key), Packet::Lock(key, request));
    }

    pub fn unlock(&mut self, grant: LockGrant) {
        self.env.post(self.env.home(grant.key), Packet::Unlock(grant.key, grant.number));
    }
}
