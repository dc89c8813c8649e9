//! What comes from other nodes and goes to them, and what follows a change of the lease or the members.

use super::Core;
use crate::protocol::data::{Envelope, LeaseState, Letter, MemberId, NOBODY, Packet, Port, Value};
use crate::protocol::env::{DeadLetter, Incident, NO_LEASE, Phase};
use crate::protocol::link::{Encoded, Fault, Rendered, ShortHeader, TypeTable, Unreadable};
use crate::{ActorId, Error, UndoneKind};
use bytes::Bytes;

const LOST_LEASE: Error = Error::Unavailable("this node lost its lease");

impl Core {
    /// After an error, close the connection and call `on_link_broken`.
    pub fn on_link_input(&mut self, from: Port, input: &[u8]) -> Result<(), Fault> {
        if !self.peers.link_is_up(from) {
            return Ok(());
        }
        self.peers.on_input(&mut self.env, from, input)?;
        let schema = self.env.node_setup().schema.clone();
        while let Some(mut frame) = self.peers.next_frame(&self.env, from)? {
            match ShortHeader::read(&mut frame) {
                Some(header) => self.receive_short(from, &schema, header, frame),
                None => self.receive_frame(from, frame)?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn receive_short(&mut self, from: Port, schema: &TypeTable, head: ShortHeader, payload: Bytes) {
        match head {
            ShortHeader::Message { id, key, source, wire, caller } => {
                let codec = schema.messages.of_wire(wire);
                match codec.and_then(|(_, codec)| codec.read(payload, self.env.setup.engine)) {
                    Ok(parcel) => {
                        self.env.trace_arrival(from, || format!("Data for {id}: {parcel:?}"));
                        let envelope = Envelope { parcel, caller };
                        self.on_data(from, id, key, Letter { envelope, source });
                    }
                    Err(error) => {
                        self.env.counters.unreadable += 1;
                        self.env.fail(id, Unreadable::envelope(error.clone(), caller), error);
                        self.settle();
                    }
                }
            }
            ShortHeader::Reply { call, retried, client } => {
                self.env.trace_arrival(from, || format!("Reply {call:?}"));
                match client {
                    true => self.end_client_call(call, retried, Value::new(Rendered(payload))),
                    false => self.end_call(call, retried, Ok(Value::new(Encoded(payload)))),
                }
            }
        }
    }

    #[inline(never)]
    fn receive_frame(&mut self, from: Port, frame: Bytes) -> Result<(), Fault> {
        let packet = self.peers.read_packet(&mut self.env, from, frame)?;
        if let Some(Packet::Bounce(id, Letter { ref envelope, source })) = packet {
            // Keeps a faulty peer from reaching this shard's own invariants.
            let is_source = source == NOBODY
                || self.router.is_barrier(source)
                || self.actors.key_at(source).is_some();
            if !is_source || !self.router.has_sender(id) {
                return Err("a bounce of nothing");
            }
            envelope.caller.map(|to| self.calls.locate(to.call, to.hops, self.env.port.member()));
        }
        packet.into_iter().for_each(|packet| self.receive(from, packet));
        self.settle();
        Ok(())
    }

    #[inline]
    pub fn has_cluster_output(&self) -> bool {
        self.env.has_dirty_links() || self.home.has_queries()
    }

    /// Whether a spawn, a stop or a move is being settled with the cluster directory.
    #[inline]
    pub fn awaits_directory(&self) -> bool {
        self.home.open_requests() + self.membership.waits() > 0
    }

    /// Encodes what can be sent, and fills the empty `ports` with the links that changed.
    pub fn serve_links(&mut self, ports: &mut Vec<Port>) {
        self.peers.serve(&mut self.env, ports, |to, member| {
            _ = self.calls.locate(to.call, to.hops, member)
        });
        self.settle();
        if self.env.congested() & Port::REMOTE != 0 {
            self.review_links();
        }
    }

    pub fn on_lease_state(&mut self, lease: LeaseState) {
        if lease.generation > self.env.generation() {
            self.env.note("a new incarnation");
            let dropped = self.start_over(&LOST_LEASE);
            self.report_lost_with_lease(&dropped);
            self.membership.begin_generation(&mut self.env, &lease);
        } else if lease.generation < self.env.generation() {
            return;
        }
        let change = self.membership.update(&mut self.env, &lease);
        if change.directory_gone {
            self.home.on_directory_gone(&mut self.env);
            self.settle();
        }
        change.members.into_iter().for_each(|(ended, joined)| self.on_view(&ended, joined));
        if change.resumed {
            self.env.unpark_actors();
            self.sessions.release_output();
        }
        if change.cut_off {
            self.env.note("a node that has long been without a lease");
            self.sessions.discard_output(&mut self.env);
            self.sessions.close_all_sessions(&mut self.env, NO_LEASE);
        }
        self.settle();
    }

    fn report_lost_with_lease(&self, ids: &[ActorId]) {
        let cause = "this node lost its lease, so other nodes may have taken their ids";
        self.env.setup.report.add(UndoneKind::NotStopped, cause, ids);
        ids.iter().for_each(|&id| self.env.log_actor(Incident::LostActor, id, cause));
    }

    /// The slow way in from another shard of this node, while their generations may differ.
    #[cold]
    pub(super) fn receive_stale(&mut self, from: Port, packet: Packet) {
        if let Packet::NewGeneration(lease) = packet {
            self.membership.on_link_generation(&self.env, from.shard(), lease.generation);
            self.on_lease_state(*lease);
        } else if self.membership.is_stale(&self.env, from.shard()) {
            self.report_lost_with_lease(packet.moving_actor().as_slice());
            DeadLetter::all_in(packet, LOST_LEASE).for_each(|letter| self.env.dead_letter(letter));
        } else {
            self.receive(from, packet);
        }
    }

    fn on_view(&mut self, ended: &[MemberId], joined: bool) {
        // First, since the end of a link lets the actors that were flushing it leave.
        for key in self.actors.keys() {
            self.catch_up(key.index, !ended.is_empty(), joined);
        }
        // All must bounce while its sender still has the dead address, or the bounce would be taken for
        // a refusal by the next one.
        while self.peers.reap_ended(&mut self.env, ended) {
            self.settle();
        }
        if !ended.is_empty() {
            let markers = self.router.forget_addresses_on(ended);
            markers.into_iter().for_each(|(id, total)| self.send_marker(id, total));
        }
        for &member in ended {
            self.env.note("a member that ended");
            self.calls.give_up(&mut self.env, |call| call.member == member);
            self.home.reclaim_from(&mut self.env, member);
            self.settle();
            self.groups.forget(member);
        }
        if joined {
            self.sessions.announce_sessions(&mut self.env);
            self.settle();
            if self.env.phase() >= Phase::Drain {
                self.home.announce_drain(&mut self.env);
            }
        }
        for packet in self.membership.take_early() {
            self.receive(self.env.port, packet);
        }
    }
}
