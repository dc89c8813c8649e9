//! Packets as they cross between nodes: a postcard `Frame`, and then its payload.
//! Messages and replies have a [`Brief`] in its place.

use super::brief::Brief;
use super::schema::{Refused, Rendered, Schema, WireType, encoding};
use super::{MemberId, Shipment};
use crate::id::EngineId;
use crate::protocol::cycles::Probe;
use crate::protocol::delivery::{Letter, Located};
use crate::protocol::groups::{Fanout, Member, Membership};
use crate::protocol::packet::{Address, FenceFor};
use crate::protocol::session::{SessionOrder, SharedView};
use crate::protocol::{
    Answer, Caller, Describe, Envelope, GroupKey, Key, Kind, Order, Packet, Parcel, SessionRef,
    Value, guarded,
};
use crate::wire::{Encode, Refusal};
use crate::{ActorId, Error};
use bytes::{Buf, Bytes};
use serde::{Deserialize, Serialize};
use std::any::TypeId;

/// Variants go by position. Any change to these types is a new link version.
#[derive(Serialize, Deserialize)]
enum Frame {
    Data {
        id: ActorId,
        key: Key,
        source: u32,
        head: Head,
    },
    Bounce {
        id: ActorId,
        source: u32,
        head: Head,
    },
    Reply {
        call: Key,
        retried: bool,
        outcome: Outcome,
    },
    Fence(FenceFor),
    Fenced(FenceFor),
    Marked {
        id: ActorId,
        total: u32,
    },
    Lookup {
        id: ActorId,
        refused: Option<Address>,
        activate: bool,
    },
    Located {
        id: ActorId,
        result: Located,
    },
    Push {
        key: Key,
        opcode: u16,
    },
    Close {
        key: Key,
        cause: Refusal,
    },
    SessionJoin {
        key: Key,
        group: WireGroup,
        opcode: Option<u16>,
        caller: Caller,
    },
    ActorMember {
        group: WireGroup,
        id: ActorId,
        joins: Option<(WireType, MemberId)>,
    },
    SessionMember {
        group: WireGroup,
        session: SessionRef,
        opcode: Option<u16>,
    },
    Fanout {
        message: WireType,
        source: u32,
        actors: Vec<(ActorId, Key, WireType)>,
        sessions: Vec<(Key, u16)>,
    },
    Probe(Box<Probe>),
    Shipment {
        id: ActorId,
        epoch: u64,
        attempt: u64,
        shard: Option<usize>,
    },
    Verdict {
        id: ActorId,
        attempt: u64,
        result: Result<(), Error>,
    },
    Relocated {
        call: Key,
        hops: u16,
        member: MemberId,
    },
    Piece {
        last: bool,
    },
    Draining,
    Goodbye,
    Farewell,
    Gone,
    Rehosted {
        group: WireGroup,
        id: ActorId,
        member: MemberId,
    },
}

#[derive(Serialize, Deserialize)]
pub(in crate::protocol) struct Head {
    content: Content,
    caller: Option<Caller>,
}

#[derive(Serialize, Deserialize)]
enum Content {
    Message(WireType),
    Order(Order),
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Refused(Refusal),
    Failed(Error),
}

pub(in crate::protocol) type WireGroup = (u64, WireType);

/// A message that this node cannot read. It fails on arrival, and is never handled.
pub(super) struct Unreadable(pub Box<Error>);

impl Unreadable {
    #[cold]
    pub fn envelope(error: Error, caller: Option<Caller>) -> Envelope {
        Envelope { parcel: Parcel::described::<_, Self>(Self(Box::new(error))), caller }
    }
}

impl Describe<Kind> for Unreadable {
    const META: &'static Kind = &Kind::internal::<Self>(|| "a message from another node", true);
}

fn put(frame: &Frame, out: &mut Vec<u8>) -> Result<(), Error> {
    postcard::to_io(frame, out).map(drop).map_err(encoding)
}

fn render(frame: &Frame, body: &dyn Encode, out: &mut Vec<u8>) -> Result<(), Error> {
    put(frame, out)?;
    guarded(|| body.encode(out)).map_err(Error::Encoding)
}

pub(super) fn rendered(value: &Value) -> Result<&dyn Encode, &Refusal> {
    Ok(&value.get::<Rendered>().expect("this view is stored with such values").0)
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

    #[inline]
    pub(in crate::protocol) fn read_envelope(
        &self,
        head: Head,
        payload: Bytes,
        engine: EngineId,
    ) -> Result<Envelope, Error> {
        match head.content {
            Content::Order(order) => Ok(order.envelope(head.caller)),
            Content::Message(wire) => Ok(Envelope {
                parcel: self.messages.of_wire(wire)?.1.read(payload, engine)?,
                caller: head.caller,
            }),
        }
    }

    pub(in crate::protocol) fn wire_group(&self, group: GroupKey) -> Result<WireGroup, Error> {
        Ok((group.number, self.broadcasts.of_type(group.message, || "a group's message")?.wire))
    }

    pub(in crate::protocol) fn group(&self, (number, wire): WireGroup) -> Result<GroupKey, Error> {
        Ok(GroupKey { number, message: self.broadcasts.of_wire(wire)?.0 })
    }

    pub(in crate::protocol) fn wire_wrap(
        &self,
        wrap: crate::protocol::Wrap,
    ) -> Result<WireType, Error> {
        Ok(self.messages.of_type(wrap.route, || "a group's member")?.wire)
    }

    pub(in crate::protocol) fn wrap(&self, wire: WireType) -> Result<crate::protocol::Wrap, Error> {
        let wrap = self.member_actors.get(&self.messages.of_wire(wire)?.0);
        wrap.copied().ok_or_else(|| Error::unknown_type(wire))
    }

    fn session_push(&self, message: TypeId, opcode: u16) -> Result<(u16, SharedView), Error> {
        match self.member_sessions.get(&message) {
            Some(&view) => Ok((opcode, view)),
            None => Err(Error::unknown_type(self.broadcasts.of_type(message, || "")?.wire)),
        }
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
                    Brief::Reply { call, retried, client }.write(out);
                    guarded(|| body.encode(out)).map_err(Error::Encoding)
                }
                Err(refusal) => put(&frame(Outcome::Refused(refusal.clone())), out),
            }
        } else {
            Brief::Reply { call, retried, client }.write(out);
            self.replies.get(&value.type_id()).ok_or_else(unknown)?.write(value, out)
        }
    }

    #[inline]
    pub(super) fn write_packet(&self, packet: &Packet, out: &mut Vec<u8>) -> Result<(), Error> {
        match *packet {
            Packet::Data {
                id,
                key,
                letter: Letter { envelope: Envelope { ref parcel, caller }, source },
            } if parcel.get::<Order>().is_none() => {
                let codec = self.messages.of_type(parcel.meta().route, parcel.meta().name)?;
                Brief::Message { id, key, source, wire: codec.wire, caller }.write(out);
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
                (group, Member::Actor(id, joins)) => {
                    let joins = joins
                        .map(|(wrap, host)| Ok::<_, Error>((self.wire_wrap(wrap)?, host)))
                        .transpose()?;
                    Frame::ActorMember { group, id, joins }
                }
                (group, Member::Session(session, push)) => {
                    Frame::SessionMember { group, session, opcode: push.map(|push| push.0) }
                }
            },
            Packet::Fanout(ref fanout) => return self.write_fanout(fanout, out),
            Packet::Probe(ref probe) => Frame::Probe(probe.clone()),
            Packet::Shipment(ref shipment) => {
                let Shipment { id, epoch, attempt, shard, ref actor } = **shipment;
                return render(&Frame::Shipment { id, epoch, attempt, shard }, actor, out);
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

    /// The outer error means that the bytes are no frame. The inner one means that this node lacks a
    /// group's type, and names who waits for an answer.
    #[inline(never)]
    pub(super) fn read_packet(
        &self,
        mut bytes: Bytes,
        engine: EngineId,
    ) -> Result<Read, &'static str> {
        let (frame, rest) =
            postcard::take_from_bytes::<Frame>(&bytes).map_err(|_| "a frame is malformed")?;
        let head_len = bytes.len() - rest.len();
        bytes.advance(head_len);
        let waiting =
            if let Frame::SessionJoin { caller, .. } = frame { Some(caller) } else { None };
        Ok(self.read_frame(frame, bytes, engine).map_err(|error| (error, waiting)))
    }

    #[inline]
    fn read_frame(&self, frame: Frame, bytes: Bytes, engine: EngineId) -> Result<Packet, Error> {
        let letter = |source, head: Head, bytes| {
            let caller = head.caller;
            let unreadable = |error| Unreadable::envelope(error, caller);
            Letter {
                envelope: self.read_envelope(head, bytes, engine).unwrap_or_else(unreadable),
                source,
            }
        };
        let membership = |group, member| Packet::Membership(Box::new(Membership { group, member }));
        let push = |group: GroupKey, opcode: Option<u16>| {
            opcode.map(|op| self.session_push(group.message, op)).transpose()
        };
        Ok(match frame {
            Frame::Data { id, key, source, head } => {
                Packet::Data { id, key, letter: letter(source, head, bytes) }
            }
            Frame::Bounce { id, source, head } => {
                Packet::Bounce { id, letter: letter(source, head, bytes) }
            }
            Frame::Reply { call, retried, outcome } => {
                let answer = match outcome {
                    Outcome::Refused(refusal) => Ok(Value::new(Refused(refusal))),
                    Outcome::Failed(error) => Err(self.explain(error)),
                };
                Packet::Reply { call, retried, client: false, answer }
            }
            Frame::Fence(asker) => Packet::Fence(asker),
            Frame::Fenced(asker) => Packet::Fenced(asker),
            Frame::Marked { id, total } => Packet::Marked { id, total },
            Frame::Lookup { id, refused, activate } => Packet::Lookup { id, refused, activate },
            Frame::Located { id, result } => Packet::Located { id, result },
            Frame::Push { key, opcode } => {
                let order = SessionOrder::Push {
                    opcode,
                    value: Value::new(Rendered(bytes)),
                    view: rendered,
                };
                Packet::Session { key, order }
            }
            Frame::Close { key, cause } => {
                Packet::Session { key, order: SessionOrder::Close(cause) }
            }
            Frame::SessionJoin { key, group, opcode, caller } => {
                let group = self.group(group)?;
                Packet::Session {
                    key,
                    order: SessionOrder::Membership(Box::new((
                        group,
                        push(group, opcode)?,
                        caller,
                    ))),
                }
            }
            Frame::ActorMember { group, id, joins } => {
                let joins = joins
                    .map(|(wire, host)| Ok::<_, Error>((self.wrap(wire)?, host)))
                    .transpose()?;
                membership(self.group(group)?, Member::Actor(id, joins))
            }
            Frame::SessionMember { group, session, opcode } => {
                let group = self.group(group)?;
                membership(group, Member::Session(session, push(group, opcode)?))
            }
            Frame::Fanout { message, source, actors, sessions } => {
                let &(message, codec) = self.broadcasts.of_wire(message)?;
                let actors = actors.into_iter().map(|(id, key, wire)| {
                    let wrap = Some(self.wrap(wire)?).filter(|wrap| wrap.message == message);
                    Ok((id, key, wrap.ok_or_else(|| Error::unknown_type(wire))?))
                });
                let sessions = sessions
                    .into_iter()
                    .map(|(key, op)| Ok((key, op, self.session_push(message, op)?.1)));
                let actors = actors.collect::<Result<_, Error>>()?;
                let sessions = sessions.collect::<Result<_, Error>>()?;
                Packet::Fanout(Box::new(Fanout {
                    payload: codec.read(bytes, engine)?,
                    source,
                    actors,
                    sessions,
                }))
            }
            Frame::Probe(probe) => Packet::Probe(probe),
            Frame::Shipment { id, epoch, attempt, shard } => {
                Packet::Shipment(Box::new(Shipment { id, epoch, attempt, shard, actor: bytes }))
            }
            Frame::Verdict { id, attempt, result } => {
                Packet::Verdict { id, attempt, result: result.map_err(|error| self.explain(error)) }
            }
            Frame::Relocated { call, hops, member } => Packet::Relocated { call, hops, member },
            Frame::Piece { last } => Packet::Piece { last, bytes },
            Frame::Rehosted { group, id, member } => {
                Packet::Rehosted { group: self.group(group)?, id, member }
            }
            Frame::Draining => Packet::Draining,
            Frame::Goodbye => Packet::Goodbye,
            Frame::Farewell => Packet::Farewell,
            Frame::Gone => Packet::Gone,
        })
    }
}

pub(super) type Read = Result<Packet, (Error, Option<Caller>)>;

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
