//! The actors that wait to cross one link. They have a share of it beside the other packets, so that
//! neither starves the other, and one that has not been written can be taken back.

use crate::ActorId;
use crate::protocol::data::{Packet, Shipment};
use crate::protocol::link::Stream;
use bytes::Bytes;
use std::collections::VecDeque;

/// Unacknowledged bytes of actors. No other packet waits behind more than about this.
pub const SHARE_BYTES: usize = 256 << 10;
const PIECE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Shipments {
    /// Those of one frame, which go between the pieces of a large one.
    small: VecDeque<Box<Shipment>>,
    large: VecDeque<Box<Shipment>>,
    /// The rest of the frame that is going in pieces. Without an id, it has been taken back.
    current: Option<(Option<ActorId>, [Bytes; 2])>,
    piece_is_next: bool,
    /// Where each unacknowledged frame ends in the stream, and its length.
    in_flight: VecDeque<(u64, usize)>,
    pub bytes_in_flight: usize,
}

impl Shipments {
    pub fn push(&mut self, shipment: Box<Shipment>) {
        let is_large = shipment.size() > PIECE_BYTES;
        if is_large { &mut self.large } else { &mut self.small }.push_back(shipment);
    }

    pub fn is_empty(&self) -> bool {
        self.small.is_empty() && self.large.is_empty() && self.current.is_none()
    }

    pub fn queued_bytes(&self) -> usize {
        let queued = self.small.iter().chain(&self.large).map(|shipment| shipment.size());
        queued.chain(self.current.iter().map(|(_, rest)| rest[0].len() + rest[1].len())).sum()
    }

    /// Whether none of the actor's bytes has been written.
    pub fn is_queued(&self, id: ActorId) -> bool {
        self.small.iter().chain(&self.large).any(|shipment| shipment.id == id)
    }

    /// Frees what is unwritten of the actor. Returns true if that is all of it.
    pub fn cancel(&mut self, id: ActorId) -> bool {
        if self.current.as_ref().is_some_and(|(current, _)| *current == Some(id)) {
            self.current = Some((None, Default::default()));
        }
        let queued = self.is_queued(id);
        self.small.retain(|shipment| shipment.id != id);
        self.large.retain(|shipment| shipment.id != id);
        queued
    }

    /// For a link that writes no more: the actors that will never arrive.
    pub fn take_unfinished(&mut self) -> Vec<ActorId> {
        let current = self.current.take().and_then(|(id, _)| id);
        let queued = self.small.drain(..).chain(self.large.drain(..));
        queued.map(|shipment| shipment.id).chain(current).collect()
    }

    pub fn on_acknowledged(&mut self, stream: &Stream) {
        while let Some((_, len)) = self.in_flight.pop_front_if(|(end, _)| *end <= stream.acked()) {
            self.bytes_in_flight -= len;
        }
    }

    /// The next packet, if the share has room. `frame` encodes a large shipment.
    pub fn next(&mut self, frame: impl FnOnce(Packet) -> Bytes) -> Option<Packet> {
        if self.bytes_in_flight >= SHARE_BYTES {
            return None;
        }
        let has_piece = self.current.is_some() || !self.large.is_empty();
        self.piece_is_next = has_piece && (self.small.is_empty() || !self.piece_is_next);
        if !self.piece_is_next {
            return self.small.pop_front().map(Packet::Shipment);
        }
        let (id, mut rest) = self.current.take().or_else(|| {
            let mut shipment = self.large.pop_front()?;
            // The state ends the frame, so it can follow from where it is.
            let state = std::mem::take(&mut shipment.actor[1]);
            Some((Some(shipment.id), [frame(Packet::Shipment(shipment)), state]))
        })?;
        let next = usize::from(rest[0].is_empty());
        let part = &mut rest[next];
        let (bytes, last) =
            (part.split_to(part.len().min(PIECE_BYTES)), rest.iter().all(Bytes::is_empty));
        self.current = (!last).then_some((id, rest));
        Some(Packet::Piece { last, bytes })
    }

    /// That packet has made the stream so much longer.
    pub fn on_written(&mut self, stream: &Stream, len: usize) {
        self.in_flight.push_back((stream.acked() + stream.unacked() as u64, len));
        self.bytes_in_flight += len;
    }
}
