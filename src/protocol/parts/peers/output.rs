//! From a link's packets to its connection's bytes.

use super::shipments::SHARE_BYTES;
use super::{Link, LinkState, Parting, Peers};
use crate::protocol::data::{
    Caller, Dial, MemberId, Order, Packet, Port, SessionOrder, Signal, Time,
};
use crate::protocol::env::{Env, Incident, NodeSetup};
use crate::protocol::link::TypeTable;
use crate::{Error, Result};

/// Unacknowledged bytes past which packets stay in the outbox.
const MAX_IN_FLIGHT: usize = 4 << 20;

impl Link {
    /// Moves packets from the outbox to the stream, and stops at one that cannot be encoded.
    #[inline]
    fn encode(
        &mut self,
        env: &mut Env,
        port: Port,
        sent: &mut impl FnMut(Caller, MemberId),
    ) -> Result<(), Box<(Packet, Error)>> {
        if self.stream.unacked() == 0 {
            self.heard_at = env.now;
        }
        let (now, (setup, outbox)) = (env.now, env.outbox_in_service(port));
        while self.has_room()
            && let Some(packet) = outbox.packets.pop_front()
        {
            if !self.backlog.is_empty() {
                self.backlog.on_taken(outbox, &packet);
            }
            if let Err(error) = self.write(setup, &packet) {
                return Err(Box::new((packet, error)));
            }
            carried_call(&packet).into_iter().for_each(|caller| sent(caller, port.member()));
        }
        if outbox.packets.is_empty() {
            // Starts the ring at its front again, which is still in the cache.
            outbox.packets.clear();
        }
        self.write_shipments(setup, now);
        Ok(())
    }

    #[inline]
    fn write(&mut self, setup: &NodeSetup, packet: &Packet) -> Result {
        let schema: &TypeTable = &setup.schema;
        if self.said_goodbye && carries_message(packet) {
            return Err(Error::ShuttingDown);
        }
        self.stream.push(self.frame_limit, |out| schema.write_packet(packet, out))?;
        match *packet {
            Packet::Signal(Signal::Fence { asker }) => self.fences.push_back(asker),
            Packet::Signal(Signal::Lookup { id, .. }) => drop(self.lookups.insert(id)),
            Packet::Signal(Signal::Goodbye) => self.said_goodbye = true,
            // Both are leaving, and the peer has sent its last packet.
            Packet::Signal(Signal::Farewell) if self.dismissed => self.parting = Parting::Gone,
            Packet::Signal(Signal::Farewell) => self.parting = Parting::Silent,
            _ => {}
        }
        Ok(())
    }

    /// Fails just that message, and keeps a reply in its place among the others.
    fn on_unwritable(&mut self, env: &mut Env, port: Port, mut packet: Packet, error: Error) {
        env.note("a packet that could not be encoded");
        match packet {
            Packet::Reply { ref mut answer, .. } => {
                *answer =
                    Err(Error::HandlerFailed(format!("its reply cannot be sent: {error}").into()));
                let outbox = env.remote_outbox(port);
                outbox.packets.push_front(packet);
                self.backlog.on_put_back(outbox);
            }
            Packet::Session(_, SessionOrder::Push(..)) => {
                env.counters.dropped_pushes += 1;
                env.log(Incident::UnsendablePush, &error);
            }
            Packet::Session(_, SessionOrder::GroupChange(change)) => {
                env.reply(change.2, Err(error))
            }
            packet => env.fail_packet(packet, &error),
        }
    }

    /// While actors wait to cross, the other packets get as much of the link as they do.
    #[inline]
    fn has_room(&self) -> bool {
        let limit = if self.shipments.is_empty() { MAX_IN_FLIGHT } else { SHARE_BYTES };
        let others = self.stream.unacked().saturating_sub(self.shipments.bytes_in_flight);
        self.parting == Parting::No && others < limit
    }

    #[inline]
    fn write_shipments(&mut self, setup: &NodeSetup, now: Time) {
        if self.shipments.is_empty() && self.shipments.bytes_in_flight == 0 {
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
        Packet::Data(_, _, letter) => {
            !matches!(letter.envelope.parcel.get(), Some(Order::Marker(..)))
        }
        packet => matches!(packet, Packet::Fanout(_)),
    }
}

/// The call that a packet carries from its caller's own shard.
fn carried_call(packet: &Packet) -> Option<Caller> {
    match packet {
        Packet::Data(_, _, letter) => letter.envelope.caller,
        Packet::Session(_, SessionOrder::GroupChange(change)) => Some(change.2),
        _ => None,
    }
}

impl Peers {
    /// Encodes what can be sent, and fills the empty `ports` with the links that changed. `sent` hears
    /// of each call that has left for another node.
    pub fn serve(
        &mut self,
        env: &mut Env,
        ports: &mut Vec<Port>,
        mut sent: impl FnMut(Caller, MemberId),
    ) {
        env.take_dirty_links(ports);
        for &port in ports.iter() {
            // Only a handle from another cluster can name a shard that the member lacks.
            let is_foreign = env
                .view()
                .members
                .get(&port.member())
                .is_some_and(|peer| port.shard() >= peer.shards);
            let (ended, link) = (
                is_foreign || env.member_has_ended(port.member()),
                self.links.entry(port).or_default(),
            );
            if ended || link.parting == Parting::Gone {
                self.reap_link(env, port);
            } else if link.connection == LinkState::Up {
                while let Err(failed) = link.encode(env, port, &mut sent) {
                    link.on_unwritable(env, port, failed.0, failed.1);
                }
            }
            if let Some(link) = self
                .links
                .get_mut(&port)
                .filter(|_| !env.remote_outboxes()[&port].packets.is_empty())
            {
                link.backlog.count(env, port);
            }
            match ended {
                true => env.alarms.cancel(self.links.remove(&port).and_then(|link| link.tick)),
                false => self.tend_link(env, port),
            }
            env.end_service(port, ended);
        }
    }

    /// The links to connect. Report each with `on_link_connected` or
    /// `on_dial_failed`.
    pub fn take_dials(&mut self) -> Vec<Dial> {
        std::mem::take(&mut self.dials)
    }

    pub fn link_output(&mut self, port: Port) -> &[u8] {
        self.links.get_mut(&port).map_or(&[], |link| link.stream.output())
    }

    pub fn on_link_output(&mut self, port: Port, len: usize) {
        if let Some(link) = self.links.get_mut(&port) {
            link.stream.on_output(len);
        }
    }
}
