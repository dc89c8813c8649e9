//! Connections between shards: the bytes on their way from one socket to the other.

use super::dials::Opening;
use super::{Network, Process, SimEvent, Site};
use crate::protocol::Time;
use crate::simulation::stream::Remote;
use std::collections::VecDeque;
use std::ops::Range;

/// Names one end of a connection.
#[derive(Clone, Copy)]
pub(super) struct EndId {
    pub wire: usize,
    pub side: usize,
}

impl EndId {
    pub fn opposite(self) -> Self {
        Self { side: 1 - self.side, ..self }
    }
}

/// The offset that stands for the end of the stream.
const HANG_UP: usize = usize::MAX;
/// A slow link carries bytes in pieces of this size.
const SEGMENT_BYTES: usize = 8192;

pub(super) struct Wire {
    pub ends: [WireEnd; 2],
    /// Nothing more that is written will arrive.
    pub severed: bool,
    /// Nothing arrives before this.
    pub stalled_until: Time,
}

pub(super) struct WireEnd {
    pub process: Process,
    pub shard: usize,
    site: Site,
    pub socket: Remote,
    /// Until the handshake has ended.
    pub opening: Option<Opening>,
    /// Written by the other end and not yet here, from the offset `arrived`.
    incoming: VecDeque<u8>,
    arrived: usize,
    /// When all that it has written has gone down a slow link.
    busy_until: Time,
}

impl Network {
    /// Returns the first shard's end.
    pub(super) fn lay_wire(&mut self, shards: [(Process, usize); 2]) -> EndId {
        let ends = shards.map(|(process, shard)| {
            let (site, (socket, opening, incoming, arrived, busy_until)) =
                (self.node(process).site, Default::default());
            WireEnd { process, shard, site, socket, opening, incoming, arrived, busy_until }
        });
        self.wires.push(Wire { ends, severed: false, stalled_until: 0 });
        let first = EndId { wire: self.wires.len() - 1, side: 0 };
        self.node_mut(shards[0].0).ends.push(first);
        self.node_mut(shards[1].0).ends.push(first.opposite());
        first
    }

    /// The node's open connections to other nodes, and the bytes that it has written to any.
    pub fn traffic(&self, process: Process) -> (usize, usize) {
        let wires = self.node(process).ends.iter().map(|end| (&self.wires[end.wire], 1 - end.side));
        wires.fold((0, 0), |(open, bytes), (wire, far)| {
            let written = wire.ends[far].arrived + wire.ends[far].incoming.len();
            (open + usize::from(!wire.severed), bytes + written)
        })
    }

    pub(super) fn end(&mut self, id: EndId) -> &mut WireEnd {
        &mut self.wires[id.wire].ends[id.side]
    }

    pub(super) fn arrive(&mut self, id: EndId, offset: usize) {
        let (from, to) = (self.end(id.opposite()).site, self.end(id).site);
        let stall = Some(self.wires[id.wire].stalled_until).filter(|&until| until > self.now);
        if let Some(healed) = self.partitioned_until(from, to).max(stall) {
            self.schedule(healed, SimEvent::Bytes(id, offset));
            return;
        }
        let WireEnd { process, shard, socket, opening, incoming, arrived, .. } = self.end(id);
        let (mut socket, len) =
            (socket.borrow_mut(), offset.saturating_sub(*arrived).min(incoming.len()));
        *arrived += len;
        socket.inbound.extend(incoming.drain(..len));
        socket.hung_up |= offset == HANG_UP;
        socket.notify();
        let (process, shard, is_opening) = (*process, *shard, opening.is_some());
        drop(socket);
        if is_opening { self.advance_handshake(id, false) } else { self.wake(process, shard) }
    }

    /// Loses what is on its way to that end, from any byte on.
    fn lose_tail(&mut self, id: EndId) {
        let incoming = &mut self.wires[id.wire].ends[id.side].incoming;
        incoming.truncate(self.chance.dice.up_to(incoming.len()));
    }

    /// Breaks a connection. Unless it is `silent`, each end finds out in its own time.
    pub(super) fn sever(&mut self, wire: usize, silent: bool) {
        let [a, b] = self.wires[wire].ends.each_ref().map(|end| (end.process, end.shard));
        self.trace(format_args!("the connection of {a:?} and {b:?} is cut; silently: {silent}"));
        self.wires[wire].severed = true;
        for id in [0, 1].map(|side| EndId { wire, side }) {
            self.lose_tail(id);
            if !silent {
                self.send(SimEvent::Bytes(id, HANG_UP));
            }
        }
    }

    /// Acts on what the shard has read, written and closed. Returns whether it has written.
    pub(super) fn serve_wires(&mut self, process: Process, shard: usize) -> bool {
        let (mut ends, mut wrote) = (std::mem::take(&mut self.node_mut(process).ends), false);
        ends.retain(|&id| {
            if self.end(id).shard != shard {
                return true;
            }
            wrote |= self.transmit(id);
            let is_closed = self.end(id).socket.borrow().closed;
            if is_closed {
                self.close(id)
            } else {
                [id, id.opposite()].into_iter().for_each(|id| self.make_room(id))
            }
            !is_closed
        });
        self.node_mut(process).ends = ends;
        wrote
    }

    /// The end may write as much as the other one has room for.
    fn make_room(&mut self, id: EndId) {
        let far = self.end(id.opposite());
        let used = far.incoming.len() + far.socket.borrow().inbound.len();
        let room = self.chance.conditions.socket_bytes.saturating_sub(used);
        let WireEnd { process, shard, ref socket, ref opening, .. } = *self.end(id);
        if opening.is_none() && socket.borrow_mut().set_room(Some(room)) {
            self.wake(process, shard);
        }
    }

    pub(super) fn close(&mut self, id: EndId) {
        let end = self.end(id);
        end.opening = None;
        // A close with input unread is a reset, which may overtake what was written.
        if !end.incoming.is_empty() || !end.socket.borrow().inbound.is_empty() {
            self.lose_tail(id.opposite());
        }
        if !std::mem::replace(&mut self.wires[id.wire].severed, true) {
            self.send(SimEvent::Bytes(id.opposite(), HANG_UP));
        }
    }

    /// Sends what that end has written, and returns whether there was any.
    pub(super) fn transmit(&mut self, id: EndId) -> bool {
        let bytes = std::mem::take(&mut self.end(id).socket.borrow_mut().outbound);
        if !bytes.is_empty() && !self.wires[id.wire].severed {
            let far = self.end(id.opposite());
            let start = far.arrived + far.incoming.len();
            far.incoming.extend(&bytes);
            self.carry_bytes(id, start..start + bytes.len());
            if self.chance.dice.one_in(self.chance.conditions.cut_odds) {
                self.sever(id.wire, false);
            }
        }
        !bytes.is_empty()
    }

    fn carry_bytes(&mut self, from: EndId, bytes: Range<usize>) {
        let rate = self.chance.conditions.link_rate;
        if rate == 0 {
            if self.chance.dice.one_in(4) {
                let part = bytes.start + self.chance.dice.up_to(bytes.len());
                self.send(SimEvent::Bytes(from.opposite(), part));
            }
            return self.send(SimEvent::Bytes(from.opposite(), bytes.end));
        }
        for start in bytes.clone().step_by(SEGMENT_BYTES) {
            let (end, now) = ((start + SEGMENT_BYTES).min(bytes.end), self.now);
            let busy_until = &mut self.end(from).busy_until;
            *busy_until = now.max(*busy_until) + ((end - start) * 1_000_000 / rate) as Time;
            let due = *busy_until + self.chance.latency();
            self.schedule(due, SimEvent::Bytes(from.opposite(), end));
        }
    }
}
