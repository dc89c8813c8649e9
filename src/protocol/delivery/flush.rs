//! Waiting until all that an actor has sent has arrived, so that it can leave without its next
//! message overtaking an earlier one.

use super::{Letter, Limit};
use crate::ActorId;
use crate::protocol::core::NOBODY;
use crate::protocol::life::Status;
use crate::protocol::packet::FenceFor;
use crate::protocol::{Caller, Core, Key, Order, Packet, Port};

/// Set in the source of a letter that a barrier waits for. The rest is that barrier's index.
const BARRIER: u32 = 1 << 31;

/// Fences sent down several links at once.
pub struct Barrier {
    unanswered: usize,
    then: Then,
}

pub enum Then {
    Flush(Key),
    Acknowledge(Caller),
    /// The login of this session has reached its actor, or never will.
    Login(Key),
    Locate(ActorId, Caller),
}

impl Core {
    /// Fences a set of links within the node and a list of others. There must be at least one.
    pub(in crate::protocol) fn fence_links(&mut self, links: u64, remote: Vec<Port>, then: Then) {
        let local = || self.ports().filter(move |port| port.bit() & links != 0);
        let (unanswered, ports) = (local().count() + remote.len(), local().chain(remote));
        let key = self.barriers.insert(Barrier { unanswered, then });
        for port in ports {
            self.post(port, Packet::Fence(FenceFor::Barrier(key)));
        }
    }

    /// Sends an order, and goes on with `then` once a mailbox has accepted it or it has failed.
    pub(in crate::protocol) fn send_and_flush(&mut self, id: ActorId, order: Order, then: Then) {
        let barrier = self.barriers.insert(Barrier { unanswered: 1, then });
        let Ok(ticket) = self.reserve(id, 0, Limit::None) else {
            return self.on_barrier_fenced(barrier);
        };
        let source = BARRIER | barrier.index;
        self.transmit(id, ticket.address, Letter { envelope: order.envelope(None), source });
        ticket.marker.into_iter().for_each(|total| self.send_marker(id, total));
        self.count_released(source, ticket.address.map(|address| address.port));
    }

    /// Whether a letter that is on its way can have this source.
    pub(super) fn is_source(&self, source: u32) -> bool {
        let barrier = source & BARRIER != 0 && self.barriers.key_at(source ^ BARRIER).is_some();
        source == NOBODY || barrier || self.actors.key_at(source).is_some()
    }

    pub(in crate::protocol) fn on_barrier_fenced(&mut self, key: Key) {
        let barrier = &mut self.barriers[key.index];
        barrier.unanswered -= 1;
        if barrier.unanswered > 0 {
            return;
        }
        match self.barriers.remove(key).expect("found above").then {
            Then::Acknowledge(caller) => self.acknowledge(Some(caller), Ok(())),
            Then::Login(session) => self.finish_login(session),
            Then::Locate(id, caller) => {
                let address = self.senders.table.get(id.get()).and_then(|sender| sender.address);
                self.answer_location(id, address, caller);
            }
            Then::Flush(actor) => {
                self.actors[actor.index].fencing = false;
                self.advance_flush(actor.index);
            }
        }
    }

    /// Adds to the links that the actor must fence before it leaves. Its slot has room for 32, so
    /// that an actor of a smaller engine pays for no more.
    #[inline]
    pub(in crate::protocol) fn note_links(&mut self, slot: u32, links: u64) {
        self.actors[slot].written |= links as u32;
        if let far @ 1.. = (links >> 32) as u32 {
            self.written_far.resize(self.written_far.len().max(slot as usize + 1), 0);
            self.written_far[slot as usize] |= far;
        }
    }

    pub(super) fn count_held(&mut self, source: u32) {
        if source & BARRIER == 0 {
            *self.senders.held.get_or_default(source.into()) += 1;
        } else if source != NOBODY {
            self.barriers[source ^ BARRIER].unanswered += 1;
        }
    }

    /// A held letter of `source` has failed, or has gone down the link to `to`.
    pub(super) fn count_released(&mut self, source: u32, to: Option<Port>) {
        if source & BARRIER == 0 {
            let held = self.senders.held.get_mut(source.into()).expect("the letter was counted");
            *held -= 1;
            if *held == 0 {
                self.senders.held.remove(source.into());
            }
            to.into_iter().for_each(|to| self.note_written(source, to));
            if self.actors[source].status == Status::Frozen && to.is_some() {
                self.note("a replay during a flush");
            }
            self.advance_flush(source);
        } else if source != NOBODY {
            // The fence takes the letter's place in the count. It is a packet even when there is no
            // link to fence, so that what waited does not run inside the sender's step.
            let key = self.barriers.key_at(source ^ BARRIER).expect("it waits for the letter");
            self.post(to.unwrap_or(self.port), Packet::Fence(FenceFor::Barrier(key)));
        }
    }

    /// Never waits for a marker: two frozen actors would wait for each other.
    pub(in crate::protocol) fn advance_flush(&mut self, slot: u32) {
        let existing = u64::MAX >> 64_usize.saturating_sub(self.config().shards);
        let actor = &mut self.actors[slot];
        // Fences of a move that gave up still count, since their links are no longer in `written`.
        if actor.status != Status::Frozen
            || actor.fencing
            || self.senders.held.get(slot.into()).is_some()
        {
            return;
        }
        let far = self.written_far.get_mut(slot as usize).map_or(0, std::mem::take);
        let links =
            (u64::from(far) << 32 | u64::from(std::mem::take(&mut actor.written))) & existing;
        let written = std::mem::take(&mut actor.extras().written_remote);
        match self.unconfirmed_links(written) {
            remote if remote.is_empty() && links == 0 => self.depart(slot),
            remote => {
                self.actors[slot].fencing = true;
                let key = self.actors.key_at(slot).expect("the actor is here");
                self.fence_links(links, remote, Then::Flush(key));
            }
        }
    }
}
