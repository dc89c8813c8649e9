//! From a connection's bytes to packets, of which a faulty peer's must not reach the protocol.

use super::{HEAD_BYTES, Parting, Peers};
use crate::Error;
use crate::protocol::data::{Packet, Port, Signal};
use crate::protocol::env::{Env, Incident};
use crate::protocol::link::{Fault, Unreadable};
use bytes::Bytes;

impl Peers {
    /// Takes bytes from the link's connection. Go on with [`Peers::next_frame`].
    pub fn on_input(&mut self, env: &mut Env, port: Port, input: &[u8]) -> Result<(), Fault> {
        let link = self.link(env, port);
        (link.heard_at, link.failures) = (env.now, 0);
        link.stream.on_input(input)
    }

    #[inline(always)]
    pub fn next_frame(&mut self, env: &Env, port: Port) -> Result<Option<Bytes>, Fault> {
        let limit = env.node_setup().max_transfer_bytes + HEAD_BYTES;
        self.links.get_mut(&port).map_or(Ok(None), |link| link.stream.next_frame(limit))
    }

    /// For a frame without a short header. Gives no packet if there is nothing more to do about it.
    #[inline(never)]
    pub fn read_packet(
        &mut self,
        env: &mut Env,
        from: Port,
        frame: Bytes,
    ) -> Result<Option<Packet>, Fault> {
        let (link, engine) = (self.link(env, from), env.setup.engine);
        let mut read = env.schema().read_packet(frame, engine)?;
        if let Ok(Packet::Piece { last, bytes }) = &read {
            if bytes.is_empty() {
                link.pieces = Vec::new();
                return Ok(None);
            } else if link.pieces.len() + bytes.len()
                > env.node_setup().max_transfer_bytes + HEAD_BYTES
            {
                return Err("an actor is larger than `max_transfer_bytes`");
            }
            link.pieces.extend_from_slice(bytes);
            if !last {
                return Ok(None);
            }
            read = env.schema().read_packet(std::mem::take(&mut link.pieces).into(), engine)?;
        }
        let packet = match read {
            Ok(packet) => packet,
            Err((error, waiting)) => {
                env.counters.unreadable += 1;
                env.log(Incident::Unreadable, &error);
                env.acknowledge(waiting, Err(error));
                return Ok(None);
            }
        };
        env.trace_arrival(from, || format!("{packet:?}"));
        match packet {
            Packet::Data(_, _, ref letter) | Packet::Bounce(_, ref letter)
                if let Some(Unreadable(error)) = letter.envelope.parcel.get() =>
            {
                let error = Error::clone(error);
                env.counters.unreadable += 1;
                env.fail_packet(packet, &error);
                return Ok(None);
            }
            Packet::Signal(Signal::Fenced { asker }) if link.fences.pop_front() != Some(asker) => {
                return Err("an answer to no fence");
            }
            Packet::Signal(Signal::Located { id, .. }) if !link.lookups.remove(&id) => {
                // A lookup may outlast the peer's `Gone`, which has already answered it.
                let gone = link.parting == Parting::Gone;
                return if gone { Ok(None) } else { Err("an answer to no lookup") };
            }
            Packet::Signal(Signal::Verdict { .. }) => link.shipping.0 = env.now,
            _ => {}
        }
        Ok(Some(packet))
    }
}
