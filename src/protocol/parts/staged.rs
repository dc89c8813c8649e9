//! One-way messages that a busy shard has sent without looking for their targets.
//!
//! Finding an actor is a chain of three fetches from memory. A handler would wait for each, while
//! the fetches for many staged messages overlap.

use crate::protocol::data::{Parcel, Ready};
use crate::protocol::env::Env;
use crate::protocol::store::Fifo;
use crate::{ActorId, Tables};

/// More would not stay in the cache.
pub const MAX_STAGED: usize = 4096;
const COUNTERS: usize = 4096;

pub struct StagedMessage {
    pub id: ActorId,
    pub parcel: Parcel,
    /// The slot of the actor that has sent it.
    pub source: u32,
    /// The target's, once the message is located. No actor leaves while anything is staged.
    pub slot: u32,
}

pub struct Staged {
    queue: Fifo<StagedMessage>,
    /// By a hash of the id, so each is at least the number of messages for any of its ids.
    counts: Box<[u8; COUNTERS]>,
    /// How many at the front are located, and how many belong to the round that has begun.
    located: usize,
    due: usize,
    /// Its entry is in the ready queue, or is running.
    is_scheduled: bool,
    /// An actor may have a located message for itself.
    has_self_sends: bool,
}

impl Default for Staged {
    fn default() -> Self {
        let (queue, counts) = (Fifo::default(), Box::new([0; COUNTERS]));
        Self { queue, counts, located: 0, due: 0, is_scheduled: false, has_self_sends: false }
    }
}

/// Ids that collide only take the longer way, so the hash needs no seed.
#[inline(always)]
fn counter(id: ActorId) -> usize {
    (id.get().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - COUNTERS.ilog2())) as usize
}

impl Staged {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.queue.len()
    }

    /// Adds to the tables that the actors have filled in.
    pub fn count(&self, tables: &mut Tables) {
        tables.queued += self.len() as u64;
    }

    #[inline(always)]
    pub fn may_hold(&self, id: ActorId) -> bool {
        self.is_scheduled && self.counts[counter(id)] > 0
    }

    #[inline(always)]
    pub fn has_self_sends(&self) -> bool {
        self.has_self_sends
    }

    /// Whether one more for `id` is worth staging, and would leave at most `limit` for it. A message
    /// with nothing ahead of it has no other's fetches to overlap with.
    #[inline(always)]
    pub fn admits(&self, env: &Env, id: ActorId, limit: u8) -> bool {
        (!self.queue.is_empty() || !env.ready.is_empty())
            && self.counts[counter(id)] < limit
            && self.len() < MAX_STAGED - 1
    }

    /// In the running actor's name. `make` runs straight into the queue.
    #[inline(always)]
    pub fn push(&mut self, env: &mut Env, id: ActorId, make: impl FnOnce() -> Parcel) {
        self.counts[counter(id)] += 1;
        self.queue.push(|| StagedMessage { id, parcel: make(), source: env.current, slot: 0 });
        if !self.is_scheduled {
            self.schedule(env);
        }
    }

    #[cold]
    fn schedule(&mut self, env: &mut Env) {
        self.is_scheduled = true;
        env.ready.push(Ready::staged);
    }

    /// Finds the targets of the messages that are new. Returns false if one is not on this shard.
    #[inline]
    pub fn locate(&mut self, mut find: impl FnMut(ActorId) -> Option<u32>) -> bool {
        let (first, len) = (self.located, self.len());
        self.located = len;
        (first..len).all(|distance| {
            let message = self.queue.ahead_mut(distance).expect("it is within the length");
            let Some(slot) = find(message.id) else { return false };
            message.slot = slot;
            self.has_self_sends |= slot == message.source;
            true
        })
    }

    /// A round takes all that is staged when it begins, as a round of the ready queue does.
    pub fn begin_round(&mut self) {
        if self.due == 0 {
            self.due = self.located;
        }
    }

    /// Keeps its place in the ready queue if the round has not ended.
    pub fn pause_round(&mut self, env: &mut Env) {
        self.is_scheduled = !self.queue.is_empty();
        self.has_self_sends &= self.is_scheduled;
        if self.is_scheduled {
            env.ready.push(Ready::staged);
            env.ready.advance_last(|_| self.due > 0);
        }
    }

    /// The message of this round that has `distance` others before it.
    #[inline(always)]
    pub fn due(&self, distance: usize) -> Option<&StagedMessage> {
        if distance < self.due { self.queue.ahead(distance) } else { None }
    }

    /// Takes the first message of the round, which must have one.
    #[inline(always)]
    pub fn pop(&mut self) -> StagedMessage {
        let message = self.queue.pop().expect("the round has a message");
        (self.due, self.located) = (self.due - 1, self.located - 1);
        self.counts[counter(message.id)] -= 1;
        message
    }

    /// Makes all messages part of the round, whether they are located or not.
    pub fn take_all_next(&mut self) -> usize {
        (self.due, self.located, self.has_self_sends) = (self.len(), self.len(), false);
        self.due
    }
}
