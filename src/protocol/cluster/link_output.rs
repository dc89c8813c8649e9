//! From a link's packets to its connection's bytes.
//!
//! Each turn the driver calls `serve_links`, writes the `link_output` of each port that this names,
//! closes any connection that is no longer `link_is_up`, and makes the calls of `take_dials`.

use super::link::{Connection, Link, Parting};
use super::shipments::SHARE_BYTES;
use super::{NodeSetup, Schema, TOO_LARGE};
use crate::Error;
use crate::protocol::incidents::Incident;
use crate::protocol::session::SessionOrder;
use crate::protocol::{Caller, Core, Order, Packet, Port, Time};
use std::net::SocketAddr;

/// Unacknowledged bytes past which packets stay in the outbox.
const MAX_IN_FLIGHT: usize = 4 << 20;
/// Room for a frame's head beside the largest payload.
pub(super) const HEAD_BYTES: usize = 1024;

impl Link {
    #[inline]
    fn write(&mut self, setup: &NodeSetup, packet: &Packet) -> Result<(), Error> {
        let schema: &Schema = &setup.schema;
        if self.said_goodbye && carries_message(packet) {
            return Err(Error::ShuttingDown);
        }
        let limit = setup.max_transfer_bytes + HEAD_BYTES;
        self.stream.push(limit, TOO_LARGE, |out| schema.write_packet(packet, out))?;
        match *packet {
            Packet::Fence(asker) => self.fences.push_back(asker),
            Packet::Lookup { id, .. } => drop(self.lookups.insert(id)),
            Packet::Goodbye => self.said_goodbye = true,
            // Both are leaving, and the peer has had its last word.
            Packet::Farewell if self.dismissed => self.parting = Parting::Gone,
            Packet::Farewell => self.parting = Parting::Silent,
            _ => {}
        }
        Ok(())
    }

    /// While actors wait to cross, the other packets get as much of the link as they do.
    #[inline]
    fn has_room(&self) -> bool {
        let limit = if self.shipments.is_empty() { MAX_IN_FLIGHT } else { SHARE_BYTES };
        let others = self.stream.unacked().saturating_sub(self.shipments.bytes_in_flight());
        self.parting == Parting::No && others < limit
    }

    #[inline]
    fn write_shipments(&mut self, setup: &NodeSetup, now: Time) {
        if self.shipments.is_empty() && self.shipments.bytes_in_flight() == 0 {
            return self.shipping.1 = self.stream.acked();
        } else if self.shipping.1 != self.stream.acked() {
            self.shipping = (now, self.stream.acked());
            self.shipments.on_acknowledged(&self.stream);
        }
        let frame = |shipment| {
            let mut frame = Vec::new();
            setup.schema.write_packet(&shipment, &mut frame).expect("it is encoded already");
            frame.into()
        };
        while self.parting == Parting::No
            && let Some(packet) = self.shipments.next(frame)
        {
            let before = self.stream.unacked();
            self.write(setup, &packet).expect("a piece is within the limit");
            self.shipments.on_written(&self.stream, self.stream.unacked() - before);
        }
    }
}

/// A marker does not count: failing it would free its sender while earlier messages can still bounce.
fn carries_message(packet: &Packet) -> bool {
    match packet {
        Packet::Data { letter, .. } => {
            !matches!(letter.envelope.parcel.get(), Some(Order::Marker { .. }))
        }
        packet => matches!(packet, Packet::Fanout(_)),
    }
}

/// The call that a packet carries from its caller's own shard.
fn carried_call(packet: &Packet) -> Option<Caller> {
    match packet {
        Packet::Data { letter, .. } => letter.envelope.caller,
        Packet::Session { order: SessionOrder::Membership(change), .. } => Some(change.2),
        _ => None,
    }
}

impl Core {
    #[inline]
    pub fn has_cluster_output(&self) -> bool {
        self.cluster.as_ref().is_some_and(|c| !c.dirty.is_empty() || c.queries.has_unsent())
    }

    /// Encodes what can be sent, and fills the empty `ports` with the links that changed.
    pub fn serve_links(&mut self, ports: &mut Vec<Port>) {
        std::mem::swap(&mut self.cluster().dirty, ports);
        for &port in ports.iter() {
            let ended = self.cluster().has_ended(port.member());
            let Some(link) = self.cluster().links.get_mut(&port) else { continue };
            let (parting, connection) = (link.parting, link.connection);
            link.dirty = true;
            if ended || parting == Parting::Gone {
                // Answers can cause more packets for it, such as the fence after a bounce.
                self.reap_link(port);
                while !self.link(port).outbox.is_empty() {
                    self.reap_link(port);
                }
            } else if connection == Connection::Up {
                self.encode_outbox(port);
            }
            self.link(port).dirty = false;
            if ended && let Some(link) = self.cluster().links.remove(&port) {
                self.alarms.cancel(link.tick);
            }
            self.tend_link(port);
        }
        if self.congested & Port::REMOTE != 0 {
            self.review_links();
        }
    }

    fn encode_outbox(&mut self, port: Port) {
        loop {
            let cluster = self.cluster.as_mut().expect("a link is part of a cluster");
            let link = cluster.links.get_mut(&port).expect("the link is being served");
            if link.stream.unacked() == 0 {
                link.heard_at = self.now;
            }
            let mut failed = None;
            while link.has_room() {
                let Some(packet) = link.outbox.pop_front() else { break };
                if let Err(error) = link.write(&cluster.setup, &packet) {
                    failed = Some((packet, error));
                    break;
                } else if let Some(caller) = carried_call(&packet) {
                    self.calls.locate(caller.call, caller.hops, port.member());
                }
            }
            match failed {
                Some((packet, error)) => self.on_unwritable(port, packet, error),
                None if link.outbox.is_empty() => {
                    // Starts the ring at its front again, which is still in the cache.
                    link.outbox.clear();
                    return link.write_shipments(&cluster.setup, self.now);
                }
                None => return link.write_shipments(&cluster.setup, self.now),
            }
        }
    }

    /// Fails just that message, and keeps a reply in its place among the others.
    fn on_unwritable(&mut self, port: Port, packet: Packet, error: Error) {
        self.note("a packet that could not be encoded");
        match packet {
            Packet::Reply { call, retried, client, .. } => {
                let answer =
                    Err(Error::HandlerFailed(format!("its reply cannot be sent: {error}").into()));
                self.link(port).outbox.push_front(Packet::Reply { call, retried, client, answer });
            }
            Packet::Session { order: SessionOrder::Push { .. }, .. } => {
                self.counters.dropped_pushes += 1;
                self.log(Incident::UnsendablePush, &error);
            }
            Packet::Session { order: SessionOrder::Membership(change), .. } => {
                self.reply(change.2, Err(error))
            }
            packet => {
                for (id, envelope) in packet.into_messages() {
                    self.fail(id, envelope, error.clone());
                }
            }
        }
    }

    /// The links to connect, with their addresses. Report each with `on_link_connected` or
    /// `on_dial_failed`.
    pub fn take_dials(&mut self) -> Vec<(Port, SocketAddr)> {
        std::mem::take(&mut self.cluster().dials)
    }

    pub fn link_output(&mut self, port: Port) -> &[u8] {
        self.cluster().links.get_mut(&port).map_or(&[], |link| link.stream.output())
    }

    pub fn on_link_output(&mut self, port: Port, len: usize) {
        if let Some(link) = self.cluster().links.get_mut(&port) {
            link.stream.on_output(len);
        }
    }
}
