//! From a packet to its bytes.

use super::{Content, Head, LinkFrame, ReplyOutcome, Verbatim};
use crate::protocol::data::{
    Answer, Caller, Envelope, Fanout, GroupMember, Letter, Order, Packet, Parcel, SessionOrder,
    Shipment, guarded,
};
use crate::protocol::link::{LABELLED, Refused, ShortHeader, TypeTable, encoding};
use crate::protocol::store::Key;
use crate::wire::Encode;
use crate::{Error, Result};

fn put(frame: &LinkFrame, out: &mut Vec<u8>) -> Result {
    frame.write(out).map_err(encoding)
}

fn render(frame: &LinkFrame, body: &dyn Encode, out: &mut Vec<u8>) -> Result {
    put(frame, out)?;
    guarded(|| body.encode(out)).map_err(Error::Encoding)
}

impl TypeTable {
    /// Writes the envelope's head through `frame`, and then its payload.
    #[inline]
    pub fn write_envelope(
        &self,
        parcel: &Parcel,
        caller: Option<Caller>,
        out: &mut Vec<u8>,
        frame: impl FnOnce(Head, &mut Vec<u8>) -> Result,
    ) -> Result {
        if let Some(order) = parcel.get::<Order>() {
            return frame(Head { content: Content::Order(order.clone()), caller }, out);
        } else if let Some(Verbatim(wire, payload)) = parcel.get() {
            return frame(Head { content: Content::Message(*wire), caller }, out)
                .map(|()| out.extend_from_slice(payload));
        } else if let Some(labelled) = parcel.get() {
            frame(Head { content: Content::Message(LABELLED), caller }, out)?;
            return self.write_labelled(labelled, out);
        }
        let codec = self.messages.of_type(parcel.meta().route, parcel.meta().name)?;
        frame(Head { content: Content::Message(codec.wire), caller }, out)?;
        codec.write(parcel, out)
    }

    fn write_reply(
        &self,
        call: Key,
        retried: bool,
        client: bool,
        answer: &Answer,
        out: &mut Vec<u8>,
    ) -> Result {
        let frame = |outcome| LinkFrame::Reply { call, retried, outcome };
        let value = match answer {
            Ok(value) => value,
            Err(error) => return put(&frame(ReplyOutcome::Failed(error.clone())), out),
        };
        let unknown = || Error::NotPortable("a reply");
        if let Some(Refused(refusal)) = value.get() {
            put(&frame(ReplyOutcome::Refused(refusal.clone())), out)
        } else if client {
            match self.client_replies.get(&value.type_id()).ok_or_else(unknown)?(value) {
                Ok(body) => {
                    ShortHeader::Reply { call, retried, client }.write(out);
                    guarded(|| body.encode(out)).map_err(Error::Encoding)
                }
                Err(refusal) => put(&frame(ReplyOutcome::Refused(refusal.clone())), out),
            }
        } else {
            ShortHeader::Reply { call, retried, client }.write(out);
            self.replies.get(&value.type_id()).ok_or_else(unknown)?.write(value, out)
        }
    }

    #[inline]
    pub fn write_packet(&self, packet: &Packet, out: &mut Vec<u8>) -> Result {
        match *packet {
            Packet::Data(id, key, Letter { envelope: Envelope { ref parcel, caller }, source })
                if parcel.get::<Order>().is_none() =>
            {
                let header = |wire| ShortHeader::Message { id, key, source, wire, caller };
                match self.messages.of_type(parcel.meta().route, parcel.meta().name) {
                    Ok(codec) => {
                        header(codec.wire).write(out);
                        codec.write(parcel, out)
                    }
                    Err(error) => {
                        header(LABELLED).write(out);
                        self.write_labelled(parcel.get().ok_or(error)?, out)
                    }
                }
            }
            Packet::Reply { call, retried, client, ref answer } => {
                self.write_reply(call, retried, client, answer, out)
            }
            _ => self.write_frame(packet, out),
        }
    }

    #[inline(never)]
    fn write_frame(&self, packet: &Packet, out: &mut Vec<u8>) -> Result {
        let frame = match *packet {
            Packet::Data(id, key, Letter { ref envelope, source }) => {
                return self.write_envelope(&envelope.parcel, envelope.caller, out, |head, out| {
                    put(&LinkFrame::Data { id, key, source, head }, out)
                });
            }
            Packet::Bounce(id, Letter { ref envelope, source }) => {
                return self.write_envelope(&envelope.parcel, envelope.caller, out, |head, out| {
                    put(&LinkFrame::Bounce { id, source, head }, out)
                });
            }

            Packet::Signal(ref signal) => return signal.write(out).map_err(encoding),
            Packet::Session(session, SessionOrder::Push(opcode, ref value, view)) => {
                let body =
                    view(value).map_err(|refusal| Error::Encoding(refusal.reason().into()))?;
                return render(&LinkFrame::Push { session, opcode }, body, out);
            }
            Packet::Session(session, SessionOrder::Close(ref cause)) => {
                LinkFrame::Close { session, cause: cause.clone() }
            }
            Packet::Session(session, SessionOrder::GroupChange(ref change)) => {
                let (group, push, caller) = **change;
                let (group, opcode) = (self.wire_group(group)?, push.map(|push| push.0));
                LinkFrame::SessionJoin { session, group, opcode, caller }
            }
            Packet::Session(session, SessionOrder::Confirm(id)) => {
                LinkFrame::ConfirmSession { session, id }
            }
            Packet::Session(session, SessionOrder::Relay(ref packet)) => {
                let (from, step) = (packet.from, packet.step.clone());
                return render(&LinkFrame::Relay { session, from, step }, &packet.bytes, out);
            }
            Packet::GroupChange(ref change) => {
                match (self.wire_group(change.group)?, change.member) {
                    (group, GroupMember::Actor(id, joins)) => {
                        let joins = joins.map(|(wrap, at)| self.wire_wrap(wrap).map(|it| (it, at)));
                        LinkFrame::ActorMember { group, id, joins: joins.transpose()? }
                    }
                    (group, GroupMember::Session(session, push)) => {
                        LinkFrame::SessionMember { group, session, opcode: push.map(|push| push.0) }
                    }
                }
            }
            Packet::Fanout(ref fanout) => return self.write_fanout(fanout, out),

            Packet::Shipment(ref shipment) => {
                let Shipment { id, epoch, attempt, shard, ref actor, .. } = **shipment;
                put(&LinkFrame::Shipment { id, epoch, attempt, shard }, out)?;
                actor.iter().for_each(|piece| out.extend_from_slice(piece));
                return Ok(());
            }
            Packet::Withdraw(id, attempt) => LinkFrame::Withdraw { id, attempt },

            Packet::Piece { last, ref bytes } => {
                return render(&LinkFrame::Piece { last }, bytes, out);
            }
            Packet::Rehosted(group, id, to) => {
                LinkFrame::Rehosted { group: self.wire_group(group)?, id, to }
            }

            _ => return Err(Error::NotPortable("a packet for this node only")),
        };
        put(&frame, out)
    }

    fn write_fanout(&self, fanout: &Fanout, out: &mut Vec<u8>) -> Result {
        let codec = self.broadcasts.of_type((*fanout.payload).type_id(), || "a group's message")?;
        let actors =
            fanout.actors.iter().map(|&(id, key, wrap)| Ok((id, key, self.wire_wrap(wrap)?)));
        let actors = actors.collect::<Result<_, Error>>()?;
        let sessions = fanout.sessions.iter().map(|&(key, opcode, _)| (key, opcode)).collect();
        let (message, source) = (codec.wire, fanout.source);
        put(&LinkFrame::Fanout { message, source, actors, sessions }, out)?;
        codec.write(&fanout.payload, out)
    }
}
