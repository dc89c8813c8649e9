//! Waiting until all that an actor has sent has arrived, so that it can leave without its next
//! message overtaking an earlier one.

use crate::protocol::core::NOBODY;
use crate::protocol::life::Status;
use crate::protocol::packet::FenceFor;
use crate::protocol::{Caller, Core, Key, Packet, Port};

/// Fences sent down several links at once.
pub struct Barrier {
    unanswered: usize,
    then: Then,
}

pub enum Then {
    Flush(Key),
    Acknowledge(Caller),
}

impl Core {
    /// Fences a set of links within the node and a list of others. There must be at least one.
    pub(in crate::protocol) fn fence_links(&mut self, links: u64, abroad: Vec<Port>, then: Then) {
        let local = || self.ports().filter(move |port| port.bit() & links != 0);
        let (unanswered, ports) = (local().count() + abroad.len(), local().chain(abroad));
        let key = self.barriers.insert(Barrier { unanswered, then });
        for port in ports {
            self.post(port, Packet::Fence(FenceFor::Barrier(key)));
        }
    }

    pub(in crate::protocol) fn on_barrier_fenced(&mut self, key: Key) {
        let barrier = &mut self.barriers[key.index];
        barrier.unanswered -= 1;
        if barrier.unanswered > 0 {
            return;
        }
        match self.barriers.remove(key).expect("found above").then {
            Then::Acknowledge(caller) => self.acknowledge(Some(caller), Ok(())),
            Then::Flush(actor) => {
                self.actors[actor.index].fencing = false;
                self.advance_flush(actor.index);
            }
        }
    }

    pub(super) fn count_held(&mut self, source: u32) {
        if source != NOBODY {
            self.actors[source].held += 1;
        }
    }

    /// A held letter of `source` has failed, or has gone down the link to `to`.
    pub(super) fn count_released(&mut self, source: u32, to: Option<Port>) {
        if source != NOBODY {
            self.actors[source].held -= 1;
            to.into_iter().for_each(|to| self.note_written(source, to));
            if self.actors[source].status == Status::Frozen && to.is_some() {
                self.note("a replay during a flush");
            }
            self.advance_flush(source);
        }
    }

    /// Never waits for a marker: two frozen actors would wait for each other.
    pub(in crate::protocol) fn advance_flush(&mut self, slot: u32) {
        let existing = u64::MAX >> 64_usize.saturating_sub(self.config().shards);
        let actor = &mut self.actors[slot];
        // Fences of a move that gave up still count, since their links are no longer in `written`.
        if actor.status != Status::Frozen || actor.held > 0 || actor.fencing {
            return;
        }
        let links = std::mem::take(&mut actor.written) & existing;
        match std::mem::take(&mut actor.extras().written_abroad) {
            abroad if abroad.is_empty() && links == 0 => self.depart(slot),
            abroad => {
                actor.fencing = true;
                let key = self.actors.key_at(slot).expect("the actor is here");
                self.fence_links(links, abroad, Then::Flush(key));
            }
        }
    }
}
