//! From a packet to its bytes.

use super::{Content, Frame, Head, Outcome};
use crate::Error;
use crate::protocol::cluster::Shipment;
use crate::protocol::cluster::schema::{Refused, Schema, encoding};
use crate::protocol::cluster::short_header::ShortHeader;
use crate::protocol::delivery::Letter;
use crate::protocol::groups::{Fanout, GroupMember};
use crate::protocol::session::SessionOrder;
use crate::protocol::{Answer, Caller, Envelope, Key, Order, Packet, Parcel, guarded};
use crate::wire::Encode;

fn put(frame: &Frame, out: &mut Vec<u8>) -> Result<(), Error> {
    postcard::to_io(frame, out).map(drop).map_err(encoding)
}

pub(super) fn render(frame: &Frame, body: &dyn Encode, out: &mut Vec<u8>) -> Result<(), Error> {
    put(frame, out)?;
    guarded(|| body.encode(out)).map_err(Error::Encoding)
}

impl Schema {
    /// Writes the envelope's head through `frame`, and then its payload.
    #[inline]
    pub(in crate::protocol) fn write_envelope(
        &self,
        parcel: &Parcel,
        caller: Option<Caller>,
        out: &mut Vec<u8>,
        frame: impl FnOnce(Head, &mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        if let Some(order) = parcel.get::<Order>() {
            return frame(Head { content: Content::Order(order.clone()), caller }, out);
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
    ) -> Result<(), Error> {
        let frame = |outcome| Frame::Reply { call, retried, outcome };
        let value = match answer {
            Ok(value) => value,
            Err(error) => return put(&frame(Outcome::Failed(error.clone())), out),
        };
        let unknown = || Error::NotPortable("a reply");
        if let Some(Refused(refusal)) = value.get() {
            put(&frame(Outcome::Refused(refusal.clone())), out)
        } else if client {
            match self.client_replies.get(&value.type_id()).ok_or_else(unknown)?(value) {
                Ok(body) => {
                    ShortHeader::Reply { call, retried, client }.write(out);
                    guarded(|| body.encode(out)).map_err(Error::Encoding)
                }
                Err(refusal) => put(&frame(Outcome::Refused(refusal.clone())), out),
            }
        } else {
            ShortHeader::Reply { call, retried, client }.write(out);
            self.replies.get(&value.type_id()).ok_or_else(unknown)?.write(value, out)
        }
    }

    #[inline]
    pub(in crate::protocol::cluster) fn write_packet(
        &self,
        packet: &Packet,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        match *packet {
            Packet::Data {
                id,
                key,
                letter: Letter { envelope: Envelope { ref parcel, caller }, source },
            } if parcel.get::<Order>().is_none() => {
                let codec = self.messages.of_type(parcel.meta().route, parcel.meta().name)?;
                ShortHeader::Message { id, key, source, wire: codec.wire, caller }.write(out);
                codec.write(parcel, out)
            }
            Packet::Reply { call, retried, client, ref answer } => {
                self.write_reply(call, retried, client, answer, out)
            }
            _ => self.write_frame(packet, out),
        }
    }

    #[inline(never)]
    fn write_frame(&self, packet: &Packet, out: &mut Vec<u8>) -> Result<(), Error> {
        let frame = match *packet {
            Packet::Data { id, key, letter: Letter { ref envelope, source } } => {
                return self.write_envelope(&envelope.parcel, envelope.caller, out, |head, out| {
                    put(&Frame::Data { id, key, source, head }, out)
                });
            }
            Packet::Bounce { id, letter: Letter { ref envelope, source } } => {
                return self.write_envelope(&envelope.parcel, envelope.caller, out, |head, out| {
                    put(&Frame::Bounce { id, source, head }, out)
                });
            }

            Packet::Fence(asker) => Frame::Fence(asker),
            Packet::Fenced(asker) => Frame::Fenced(asker),
            Packet::Marked { id, total } => Frame::Marked { id, total },
            Packet::Lookup { id, refused, activate } => Frame::Lookup { id, refused, activate },
            Packet::Located { id, ref result } => Frame::Located { id, result: result.clone() },
            Packet::Session { key, order: SessionOrder::Push { opcode, ref value, view } } => {
                let body =
                    view(value).map_err(|refusal| Error::Encoding(refusal.reason().into()))?;
                return render(&Frame::Push { key, opcode }, body, out);
            }
            Packet::Session { key, order: SessionOrder::Close(ref cause) } => {
                Frame::Close { key, cause: cause.clone() }
            }
            Packet::Session { key, order: SessionOrder::Membership(ref change) } => {
                let (group, push, caller) = **change;
                Frame::SessionJoin {
                    key,
                    group: self.wire_group(group)?,
                    opcode: push.map(|push| push.0),
                    caller,
                }
            }
            Packet::Membership(ref change) => match (self.wire_group(change.group)?, change.member)
            {
                (group, GroupMember::Actor(id, joins)) => {
                    let joins = joins
                        .map(|(wrap, host)| Ok::<_, Error>((self.wire_wrap(wrap)?, host)))
                        .transpose()?;
                    Frame::ActorMember { group, id, joins }
                }
                (group, GroupMember::Session(session, push)) => {
                    Frame::SessionMember { group, session, opcode: push.map(|push| push.0) }
                }
            },
            Packet::Fanout(ref fanout) => return self.write_fanout(fanout, out),
            Packet::Probe(ref probe) => Frame::Probe(probe.clone()),
            Packet::Shipment(ref shipment) => {
                let Shipment { id, epoch, attempt, shard, ref actor } = **shipment;
                return render(&Frame::Shipment { id, epoch, attempt, shard }, actor, out);
            }
            Packet::Withdraw { id, attempt } => {
                Frame::Shipment { id, epoch: 0, attempt, shard: None }
            }
            Packet::Verdict { id, attempt, ref result } => {
                Frame::Verdict { id, attempt, result: result.clone() }
            }
            Packet::Relocated { call, hops, member } => Frame::Relocated { call, hops, member },
            Packet::Piece { last, ref bytes } => return render(&Frame::Piece { last }, bytes, out),
            Packet::Rehosted { group, id, member } => {
                Frame::Rehosted { group: self.wire_group(group)?, id, member }
            }
            Packet::Draining => Frame::Draining,
            Packet::Goodbye => Frame::Goodbye,
            Packet::Farewell => Frame::Farewell,
            Packet::Gone => Frame::Gone,
            _ => return Err(Error::NotPortable("a packet for this node only")),
        };
        put(&frame, out)
    }

    fn write_fanout(&self, fanout: &Fanout, out: &mut Vec<u8>) -> Result<(), Error> {
        let codec = self.broadcasts.of_type((*fanout.payload).type_id(), || "a group's message")?;
        let actors =
            fanout.actors.iter().map(|&(id, key, wrap)| Ok((id, key, self.wire_wrap(wrap)?)));
        let actors = actors.collect::<Result<_, Error>>()?;
        let sessions = fanout.sessions.iter().map(|&(key, opcode, _)| (key, opcode)).collect();
        put(&Frame::Fanout { message: codec.wire, source: fanout.source, actors, sessions }, out)?;
        codec.write(&fanout.payload, out)
    }
}
