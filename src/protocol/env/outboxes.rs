//! Packets on their way out of a shard. They stay here while a link is full.

use super::{DeadLetter, Env, Event, NodeSetup};
use crate::Error;
use crate::protocol::data::{Located, NOBODY, Packet, Port, SessionOrder, Signal, Time};
use crate::protocol::store::{Fifo, by_slot};
use smallvec::SmallVec;
use std::collections::{BTreeMap, VecDeque};

pub(super) struct Outboxes {
    /// For each shard of this node, this one included.
    local: Vec<Fifo<Packet>>,
    remote: BTreeMap<Port, RemoteOutbox>,
    /// The links to other nodes that need service.
    dirty: Vec<Port>,
    /// The links whose outbox is past its limit.
    congested: u64,
    /// In a set of links, says that one of them has taken a letter. It is 0 if every bit is a shard's.
    letters_bit: u64,
    /// By slot, the links to other nodes that each actor has written since it last fenced them, and
    /// when last. They are exact, so that a dead node delays only the actors that wrote to it.
    written_remote: Vec<SmallVec<[(Port, Time); 1]>>,
}

#[derive(Default)]
pub struct RemoteOutbox {
    /// Not encoded yet, and so certain not to have arrived.
    pub packets: VecDeque<Packet>,
    /// The last write that no fence of the link's own has followed.
    pub written_at: Option<Time>,
    /// How many of the packets are known to need no backpressure.
    pub exempt: usize,
    dirty: bool,
}

impl Outboxes {
    pub fn new(shards: usize) -> Self {
        let local = (0..shards).map(|_| Fifo::default()).collect();
        let (remote, dirty, congested, written_remote) = Default::default();
        let letters_bit = u64::from(shards < 32) << 31;
        Self { local, remote, dirty, congested, letters_bit, written_remote }
    }
}

impl Env {
    /// Queues a packet, also one for this shard, so that no step runs inside another.
    #[inline]
    pub fn post(&mut self, to: Port, packet: Packet) {
        if to.member() != self.port.member() {
            return self.post_remote(to, packet);
        }
        let is_letter = matches!(packet, Packet::Data(..) | Packet::Fanout(_));
        self.written |= if is_letter { self.letter_link(to) } else { to.bit() };
        self.has_deferred |= to == self.port;
        // Only a faulty peer could name a shard that this node does not have.
        if let Some(outbox) = self.outboxes.local.get_mut(to.shard()) {
            outbox.push(|| packet);
        }
    }

    /// The set of links for a letter to that shard of this node.
    #[inline(always)]
    pub fn letter_link(&self, to: Port) -> u64 {
        to.bit() | self.outboxes.letters_bit
    }

    /// Whether something that was written to these links may come back. Only a letter can.
    pub fn may_bounce(&self, links: u64) -> bool {
        links & self.outboxes.letters_bit == self.outboxes.letters_bit
    }

    pub fn signal(&mut self, to: Port, signal: Signal) {
        self.post(to, signal.into());
    }

    /// [`Env::post`] to another shard, for the hot path. Within the node, `make` runs straight into
    /// the queue.
    #[inline(always)]
    pub fn post_with<const IS_LETTER: bool>(&mut self, to: Port, make: impl FnOnce() -> Packet) {
        let shard = to.to_bits() ^ Port::of(self.port.member(), 0).to_bits();
        match self.outboxes.local.get_mut(shard as usize) {
            Some(outbox) => {
                outbox.push(make);
                self.written |= if IS_LETTER { self.letter_link(to) } else { to.bit() };
            }
            None => self.post_apart(to, make()),
        }
    }

    /// [`Env::post`], for code that is compiled once for each type of message.
    #[inline(never)]
    pub fn post_apart(&mut self, to: Port, packet: Packet) {
        self.post(to, packet);
    }

    #[inline(never)]
    fn post_remote(&mut self, to: Port, packet: Packet) {
        // A handle that was decoded by a lone engine can name another node.
        if !self.in_cluster() {
            return self.answer_for_the_dead(to, packet);
        }
        self.note_remote_link(self.current, to);
        let (limit, now, outbox) = (self.config().link_backlog, self.now, self.remote_outbox(to));
        if !matches!(packet, Packet::Signal(Signal::Fenced { .. })) {
            outbox.written_at = Some(now);
        }
        let pauses = outbox.packets.len() >= limit + outbox.exempt && packet.needs_backpressure();
        outbox.packets.push_back(packet);
        if pauses {
            self.written |= Port::REMOTE;
            self.outboxes.congested |= Port::REMOTE;
        }
    }

    /// Answers an unwritten packet in the name of a peer that never will.
    pub fn answer_for_the_dead(&mut self, port: Port, packet: Packet) {
        let answer = match packet {
            Packet::Data(id, _, letter) => {
                self.note("an unwritten message taken back from a dead link");
                Packet::Bounce(id, letter)
            }
            Packet::Fanout(fanout) => {
                self.counters.dropped_pushes += fanout.sessions.len() as u64;
                let bounces = fanout.letters().map(|(id, _, letter)| Packet::Bounce(id, letter));
                return bounces.for_each(|bounce| self.emit(Event::Packet(port, bounce)));
            }
            // Its sender cannot know that it was refused.
            Packet::Bounce(..) => {
                return DeadLetter::all_in(packet, Error::OutcomeUnknown)
                    .for_each(|letter| self.dead_letter(letter));
            }
            Packet::Signal(Signal::Fence { asker }) => Signal::Fenced { asker }.into(),
            Packet::Signal(Signal::Lookup { id, .. }) => {
                Signal::Located { id, result: Located::Again }.into()
            }

            Packet::Session(_, SessionOrder::Push(..)) => {
                return self.counters.dropped_pushes += 1;
            }
            Packet::Session(_, SessionOrder::GroupChange(change)) => {
                return self.reply(change.2, Err(Error::SessionClosed));
            }
            _ => return,
        };
        self.emit(Event::Packet(port, answer));
    }

    #[inline(always)]
    pub fn note_remote_link(&mut self, slot: u32, to: Port) {
        if slot != NOBODY {
            let written = by_slot(&mut self.outboxes.written_remote, slot);
            match written.iter_mut().find(|(port, _)| *port == to) {
                Some((_, at)) => *at = self.now,
                None => written.push((to, self.now)),
            }
        }
    }

    pub fn take_remote_links(&mut self, slot: u32) -> SmallVec<[(Port, Time); 1]> {
        self.outboxes.written_remote.get_mut(slot as usize).map(std::mem::take).unwrap_or_default()
    }

    /// The packets that wait for another shard. Call `review_links` after taking some.
    #[inline]
    pub fn outbox(&mut self, to: usize) -> &mut Fifo<Packet> {
        &mut self.outboxes.local[to]
    }

    /// The outbox of a link to another node, which will be served.
    #[inline]
    pub fn remote_outbox(&mut self, port: Port) -> &mut RemoteOutbox {
        let outbox = self.outboxes.remote.entry(port).or_default();
        if !std::mem::replace(&mut outbox.dirty, true) {
            self.outboxes.dirty.push(port);
        }
        outbox
    }

    pub fn remote_outboxes(&self) -> &BTreeMap<Port, RemoteOutbox> {
        &self.outboxes.remote
    }

    #[inline]
    pub fn has_dirty_links(&self) -> bool {
        !self.outboxes.dirty.is_empty()
    }

    /// Swaps their list for the empty `ports`. Pass each to [`Env::end_service`].
    pub fn take_dirty_links(&mut self, ports: &mut Vec<Port>) {
        std::mem::swap(&mut self.outboxes.dirty, ports);
    }

    pub fn outbox_in_service(&mut self, port: Port) -> (&NodeSetup, &mut RemoteOutbox) {
        let outbox = self.outboxes.remote.get_mut(&port).expect("it is being served");
        (self.setup.node.as_ref().expect("only a node has links"), outbox)
    }

    pub fn end_service(&mut self, port: Port, has_ended: bool) {
        match has_ended {
            true => drop(self.outboxes.remote.remove(&port)),
            false => self.outboxes.remote.get_mut(&port).expect("it is being served").dirty = false,
        }
    }

    #[inline(always)]
    pub fn congested(&self) -> u64 {
        self.outboxes.congested
    }

    /// Notes which links are backed up, and returns whether that has changed.
    pub fn review_congestion(&mut self) -> bool {
        let (limit, Outboxes { local, remote, .. }) = (self.config().link_backlog, &self.outboxes);
        // Not the shard's own outbox: it empties without a flush, so no review would follow.
        let full = |port: &Port| *port != self.port && local[port.shard()].len() > limit;
        let remote = remote.values().any(|outbox| outbox.packets.len() > limit + outbox.exempt);
        let remote = if remote { Port::REMOTE } else { 0 };
        let congested = self.ports().filter(full).fold(remote, |links, port| links | port.bit());
        std::mem::replace(&mut self.outboxes.congested, congested) != congested
    }

    /// How many packets wait for other shards, and how many for other nodes.
    pub fn backlog(&self) -> (usize, usize) {
        let remote = self.outboxes.remote.values().map(|outbox| outbox.packets.len());
        (self.outboxes.local.iter().map(Fifo::len).sum(), remote.sum())
    }

    pub fn take_unsent(&mut self) -> Vec<Packet> {
        let remote = self.outboxes.remote.values_mut().flat_map(|outbox| outbox.packets.drain(..));
        remote.chain(self.outboxes.local.iter_mut().flat_map(Fifo::drain)).collect()
    }
}
