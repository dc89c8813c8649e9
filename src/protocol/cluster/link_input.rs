//! From a connection's bytes to packets, of which a faulty peer's must not reach the protocol.

use super::frames::Unreadable;
use super::link::Parting;
use super::link_output::HEAD_BYTES;
use super::short_header::ShortHeader;
use super::{Encoded, NodeSetup, Rendered, Schema};
use crate::Error;
use crate::protocol::delivery::Letter;
use crate::protocol::incidents::Incident;
use crate::protocol::{Core, Envelope, Packet, Port, Value};
use bytes::Bytes;

impl Core {
    /// After an error, close the connection and call `on_link_broken`.
    pub fn on_link_input(&mut self, port: Port, input: &[u8]) -> Result<(), &'static str> {
        if !self.link_is_up(port) {
            return Ok(());
        }
        let (now, engine) = (self.now, self.setup.engine);
        let NodeSetup { schema, max_transfer_bytes, .. } = self.cluster().setup.clone();
        let limit = max_transfer_bytes + HEAD_BYTES;
        let link = self.link(port);
        (link.heard_at, link.failures) = (now, 0);
        link.stream.on_input(input)?;
        while let Some(mut frame) = self.link(port).stream.next_frame(limit)? {
            if let Some(short_header) = ShortHeader::read(&mut frame) {
                self.receive_short_header(port, &schema, short_header, frame)?;
                continue;
            }
            let mut read = schema.read_packet(frame, engine)?;
            if let Ok(Packet::Piece { last, bytes }) = &read {
                let pieces = &mut self.link(port).pieces;
                if bytes.is_empty() {
                    *pieces = Vec::new();
                    continue;
                } else if pieces.len() + bytes.len() > limit {
                    return Err("an actor is larger than `max_transfer_bytes`");
                }
                pieces.extend_from_slice(bytes);
                if !last {
                    continue;
                }
                read = schema.read_packet(std::mem::take(pieces).into(), engine)?;
            }
            match read {
                Ok(packet) => self.receive_remote(port, packet)?,
                Err((error, waiting)) => {
                    self.counters.unreadable += 1;
                    self.log(Incident::Unreadable, &error);
                    self.acknowledge(waiting, Err(error));
                }
            }
        }
        Ok(())
    }

    /// Starts or stops describing the packets from other nodes, and returns those so far.
    #[cfg(feature = "simulation")]
    pub fn log_arrivals(&mut self, wanted: bool) -> Vec<String> {
        std::mem::replace(&mut self.cluster().arrivals, wanted.then(Vec::new)).unwrap_or_default()
    }

    #[inline(always)]
    fn log_arrival(&mut self, _describe: impl FnOnce() -> String) {
        #[cfg(feature = "simulation")]
        if let Some(arrivals) = &mut self.cluster().arrivals {
            arrivals.push(_describe());
        }
    }

    #[inline(always)]
    fn receive_short_header(
        &mut self,
        from: Port,
        schema: &Schema,
        short_header: ShortHeader,
        payload: Bytes,
    ) -> Result<(), &'static str> {
        match short_header {
            ShortHeader::Message { id, key, source, wire, caller } => {
                let codec = schema.messages.of_wire(wire);
                match codec.and_then(|(_, codec)| codec.read(payload, self.setup.engine)) {
                    Ok(parcel) => {
                        let name = parcel.meta().name;
                        self.log_arrival(|| format!("Data for {id}: {}", name()));
                        self.on_data(
                            from,
                            id,
                            key,
                            Letter { envelope: Envelope { parcel, caller }, source },
                        );
                    }
                    Err(error) => {
                        let letter =
                            Letter { envelope: Unreadable::envelope(error, caller), source };
                        return self.receive_remote(from, Packet::Data { id, key, letter });
                    }
                }
            }
            ShortHeader::Reply { call, retried, client } => {
                self.log_arrival(|| format!("Reply {call:?}"));
                match client {
                    true => self.end_client_call(call, retried, Value::new(Rendered(payload))),
                    false => self.end_call(call, retried, Ok(Value::new(Encoded(payload)))),
                }
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn receive_remote(&mut self, from: Port, packet: Packet) -> Result<(), &'static str> {
        #[cfg(feature = "simulation")]
        self.log_arrival(|| packet.to_string());
        match packet {
            Packet::Data { id, ref letter, .. } | Packet::Bounce { id, ref letter }
                if let Some(Unreadable(error)) = letter.envelope.parcel.get() =>
            {
                let error = Error::clone(error);
                self.counters.unreadable += 1;
                packet
                    .into_messages()
                    .into_iter()
                    .for_each(|(_, message)| self.fail(id, message, error.clone()));
                return Ok(());
            }
            Packet::Bounce { id, ref letter } if !self.could_bounce(id, letter) => {
                return Err("a bounce of nothing");
            }
            Packet::Bounce { ref letter, .. } => {
                if let Some(caller) = letter.envelope.caller {
                    self.calls.locate(caller.call, caller.hops, self.port.member());
                }
            }
            Packet::Fenced(asker) if self.link(from).fences.pop_front() != Some(asker) => {
                return Err("an answer to no fence");
            }
            Packet::Located { id, .. } if !self.link(from).lookups.remove(&id) => {
                // A lookup may outlast the peer's `Gone`, which has already answered it.
                let gone = self.link(from).parting == Parting::Gone;
                return if gone { Ok(()) } else { Err("an answer to no lookup") };
            }
            Packet::Verdict { .. } => self.link(from).shipping.0 = self.now,
            _ => {}
        }
        self.receive(from, packet);
        Ok(())
    }
}
