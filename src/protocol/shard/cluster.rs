//! What comes from other nodes and the directory, and goes to them.

use super::Core;
use crate::protocol::data::{Envelope, Letter, NOBODY, Packet, Port, Response, Value};
use crate::protocol::env::Asking;
use crate::protocol::link::{
    Encoded, Fault, LABELLED, Rendered, ShortHeader, TypeTable, Unreadable,
};
use bytes::Bytes;

/// In place of a bounced letter's source: the actor is there, and its node lacks the message's type.
const UNKNOWN_TYPE: u32 = NOBODY - 1;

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
                // Only this node knows whether the actor is still here, so any type is sent.
                let (codec, is_here) = (schema.messages.of_wire(wire), self.actors.contains(key));
                if (!is_here || (codec.is_err() && wire != LABELLED))
                    && let Some(parcel) = schema.unconverted(wire, &payload)
                {
                    self.env.counters.unreadable += u64::from(is_here);
                    let source = if is_here { UNKNOWN_TYPE } else { source };
                    let letter = Letter { envelope: Envelope { parcel, caller }, source };
                    return self.env.post_apart(from, Packet::Bounce(id, letter));
                }
                let read = match codec {
                    Ok((_, codec)) => codec.read(payload, self.env.setup.engine),
                    Err(_) => schema.read_labelled(&payload, self.env.setup.engine),
                };
                match read {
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
        if let Some(Packet::Bounce(id, Letter { envelope, source: UNKNOWN_TYPE })) = packet {
            let error = self.env.schema().unknown_message(&envelope.parcel);
            self.env.fail(id, envelope, error);
            self.settle();
            return Ok(());
        } else if let Some(Packet::Bounce(id, Letter { ref envelope, source })) = packet {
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

    pub fn on_directory_answer(&mut self, query: u64, response: Response) {
        let Self { env, sessions, membership, home, locks, .. } = self;
        match env.take_answer(query, response) {
            None => {}
            Some((Asking::Swap(id), entry)) => home.on_swapped(env, id, entry),
            Some((Asking::Lookup(lookup), entry)) => home.on_read(env, lookup, entry),
            Some((Asking::Lock(key), entry)) => locks.on_swapped(env, key, entry),
            Some((Asking::Session(id), entry)) => sessions.on_actor_read(env, id, entry),
            Some((Asking::Present, _)) => membership.on_presented(env),
        }
        self.settle();
    }

    /// Whether a spawn, a stop or a move is being settled with the cluster directory.
    #[inline]
    pub fn awaits_directory(&self) -> bool {
        self.env.open_queries() + self.membership.waits() > 0 || self.home.has_open_changes()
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
}
