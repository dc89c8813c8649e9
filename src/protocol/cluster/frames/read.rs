//! From bytes to a packet.

use super::{Content, Frame, Head, Outcome, Unreadable};
use crate::Error;
use crate::id::EngineId;
use crate::protocol::cluster::Shipment;
use crate::protocol::cluster::schema::{Refused, Rendered, Schema};
use crate::protocol::delivery::Letter;
use crate::protocol::groups::{Fanout, GroupMember, Membership};
use crate::protocol::session::{SessionOrder, SharedView};
use crate::protocol::{Caller, Envelope, GroupKey, Packet, Value};
use crate::wire::{Encode, Refusal};
use bytes::{Buf, Bytes};
use std::any::TypeId;

fn rendered(value: &Value) -> Result<&dyn Encode, &Refusal> {
    Ok(&value.get::<Rendered>().expect("this view is stored with such values").0)
}

pub(in crate::protocol::cluster) type Read = Result<Packet, (Error, Option<Caller>)>;

impl Schema {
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

    fn session_push(&self, message: TypeId, opcode: u16) -> Result<(u16, SharedView), Error> {
        match self.member_sessions.get(&message) {
            Some(&view) => Ok((opcode, view)),
            None => Err(Error::unknown_type(self.broadcasts.of_type(message, || "")?.wire)),
        }
    }

    /// The outer error means that the bytes are no frame. The inner one means that this node lacks a
    /// group's type, and names who waits for an answer.
    #[inline(never)]
    pub(in crate::protocol::cluster) fn read_packet(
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
                membership(self.group(group)?, GroupMember::Actor(id, joins))
            }
            Frame::SessionMember { group, session, opcode } => {
                let group = self.group(group)?;
                membership(group, GroupMember::Session(session, push(group, opcode)?))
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
            Frame::Shipment { id, epoch: 0, attempt, .. } => Packet::Withdraw { id, attempt },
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
