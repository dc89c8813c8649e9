//! Waiting until all that an actor has sent has arrived, so that it can leave without its next
//! message overtaking an earlier one.

use super::Router;
use crate::ActorId;
use crate::protocol::data::{AfterFlush, Caller, FenceFor, NOBODY, Port, Signal};
use crate::protocol::env::Env;
use crate::protocol::store::Key;

/// Set in the source of a letter that a barrier waits for. The rest is that barrier's index.
const BARRIER: u32 = 1 << 31;

/// Fences sent down several links at once.
pub(super) struct Barrier {
    unanswered: usize,
    then: AfterFence,
}

pub enum AfterFence {
    Flush(Key),
    Acknowledge(Caller),
    /// The login of this session has reached its actor, or never will.
    Login(Key),
    Locate(ActorId, Caller),
    Session(AfterFlush),
}

impl Router {
    /// Fences a set of links within the node and a list of others. There must be at least one.
    pub fn fence_links(&mut self, env: &mut Env, links: u64, remote: Vec<Port>, then: AfterFence) {
        let local = || env.ports().filter(move |port| port.bit() & links != 0);
        let (unanswered, ports) = (local().count() + remote.len(), local().chain(remote));
        let key = self.barriers.insert(Barrier { unanswered, then });
        for port in ports {
            env.signal(port, Signal::Fence { asker: FenceFor::Barrier(key) });
        }
    }

    /// Answers `caller` when all that was sent within the node, or to `remote`, has arrived.
    pub fn fence_all(&mut self, env: &mut Env, remote: Vec<Port>, caller: Caller) {
        self.fence_links(env, u64::MAX, remote, AfterFence::Acknowledge(caller));
    }

    /// Gives the source for one letter. Pass it to [`Router::release`] once that is sent.
    pub fn open_barrier(&mut self, then: AfterFence) -> u32 {
        BARRIER | self.barriers.insert(Barrier { unanswered: 1, then }).index
    }

    pub fn is_barrier(&self, source: u32) -> bool {
        source & BARRIER != 0 && self.barriers.key_at(source ^ BARRIER).is_some()
    }

    /// Returns what waited, after the barrier's last answer.
    pub fn on_barrier_fenced(&mut self, key: Key) -> Option<AfterFence> {
        self.barriers[key.index].unanswered -= 1;
        let is_done = self.barriers[key.index].unanswered == 0;
        is_done.then(|| self.barriers.remove(key).expect("found above").then)
    }

    /// Whether a paused sender has a letter of the actor in `slot`.
    pub fn holds_letter_of(&self, slot: u32) -> bool {
        self.held.get(slot.into()).is_some()
    }

    pub(super) fn count_held(&mut self, source: u32) {
        if source & BARRIER == 0 {
            *self.held.get_or_default(source.into()) += 1;
        } else if source != NOBODY {
            self.barriers[source ^ BARRIER].unanswered += 1;
        }
    }

    /// A held letter of `source` has failed, or has gone down the link to `to`. Returns whether
    /// `source` is an actor.
    pub fn release(&mut self, env: &mut Env, source: u32, to: Option<Port>) -> bool {
        if source & BARRIER == 0 {
            let held = self.held.get_mut(source.into()).expect("the letter was counted");
            *held -= 1;
            if *held == 0 {
                self.held.remove(source.into());
            }
        } else if source != NOBODY {
            // The fence takes the letter's place in the count. It is a packet even when there is no
            // link to fence, so that what waited does not run inside the sender's step.
            let key = self.barriers.key_at(source ^ BARRIER).expect("it waits for the letter");
            env.signal(to.unwrap_or(env.port), Signal::Fence { asker: FenceFor::Barrier(key) });
        }
        source & BARRIER == 0
    }
}
