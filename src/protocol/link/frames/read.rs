//! From bytes to a packet.

use super::{Content, Head, LinkFrame, ReplyOutcome, Unreadable};
use crate::id::EngineId;
use crate::protocol::data::{
    Caller, Envelope, Fanout, GroupChange, GroupKey, GroupMember, GroupPush, Letter, Packet,
    RelayPacket, SessionOrder, Shipment, Signal, Value,
};
use crate::protocol::link::{Fault, LABELLED, Refused, Rendered, ShortHeader, TypeTable};

use crate::{Error, Result};
use bytes::{Buf, Bytes};
use std::any::TypeId;

pub type ReadPacket = Result<Packet, (Error, Option<Caller>)>;

impl TypeTable {
    #[inline]
    pub fn read_envelope(&self, head: Head, payload: Bytes, engine: EngineId) -> Result<Envelope> {
        match head.content {
            Content::Order(order) => Ok(order.envelope(head.caller)),
            Content::Message(LABELLED) => {
                Ok(Envelope { parcel: self.read_labelled(&payload, engine)?, caller: head.caller })
            }
            Content::Message(wire) => {
                let parcel = self.messages.of_wire(wire)?.1.read(payload, engine)?;
                Ok(Envelope { parcel, caller: head.caller })
            }
        }
    }

    fn session_push(&self, message: TypeId, opcode: u16) -> Result<GroupPush> {
        match self.member_sessions.get(&message) {
            Some(&view) => Ok((opcode, view)),
            None => Err(Error::unknown_type(self.broadcasts.of_type(message, || "")?.wire)),
        }
    }

    /// The outer error means that the bytes are no frame. The inner one means that this node lacks a
    /// group's type, and names who waits for an answer.
    #[inline(never)]
    pub fn read_packet(&self, mut bytes: Bytes, engine: EngineId) -> Result<ReadPacket, Fault> {
        const MALFORMED: &str = "a frame is malformed";
        if bytes.first().is_some_and(|tag| !LinkFrame::TAGS.contains(tag)) {
            let (mut signal, _) = Signal::read(&bytes).ok_or(MALFORMED)?;
            if let Signal::Verdict { result: Err(error), .. } = &mut signal {
                *error = self.explain(error.clone());
            }
            return Ok(Ok(signal.into()));
        }
        let (frame, rest) = LinkFrame::read(&bytes).ok_or(MALFORMED)?;
        let head_len = bytes.len() - rest.len();
        bytes.advance(head_len);
        let waiting =
            if let LinkFrame::SessionJoin { caller, .. } = frame { Some(caller) } else { None };
        Ok(self.read_frame(frame, bytes, engine).map_err(|error| (error, waiting)))
    }

    /// A frame that this node wrote, if it may hold a one-way message or a push.
    pub fn read_own(&self, mut frame: Bytes, engine: EngineId) -> Option<Packet> {
        match ShortHeader::read(&mut frame) {
            Some(ShortHeader::Message { id, key, source, wire, caller: None }) => {
                let head = Head { content: Content::Message(wire), caller: None };
                self.read_frame(LinkFrame::Data { id, key, source, head }, frame, engine).ok()
            }
            Some(_) => None,
            None => self.read_packet(frame, engine).ok()?.ok(),
        }
    }

    #[inline]
    fn read_frame(&self, frame: LinkFrame, bytes: Bytes, engine: EngineId) -> Result<Packet> {
        let letter = |source, head: Head, bytes| {
            let caller = head.caller;
            let unreadable = |error| Unreadable::envelope(error, caller);
            let envelope = self.read_envelope(head, bytes, engine).unwrap_or_else(unreadable);
            Letter { envelope, source }
        };
        let membership =
            |group, member| Packet::GroupChange(Box::new(GroupChange { group, member }));
        let push = |group: GroupKey, opcode: Option<u16>| {
            opcode.map(|op| self.session_push(group.message, op)).transpose()
        };
        Ok(match frame {
            LinkFrame::Data { id, key, source, head } => {
                Packet::Data(id, key, letter(source, head, bytes))
            }
            LinkFrame::Bounce { id, source, head } => {
                Packet::Bounce(id, letter(source, head, bytes))
            }
            LinkFrame::Reply { call, retried, outcome } => {
                let answer = match outcome {
                    ReplyOutcome::Refused(refusal) => Ok(Value::new(Refused(refusal))),
                    ReplyOutcome::Failed(error) => Err(self.explain(error)),
                };
                Packet::Reply { call, retried, client: false, answer }
            }

            LinkFrame::Push { session, opcode } => {
                let (value, view) = (Value::new(Rendered(bytes)), Rendered::view);
                Packet::Session(session, SessionOrder::Push(opcode, value, view))
            }
            LinkFrame::Close { session, cause } => {
                Packet::Session(session, SessionOrder::Close(cause))
            }
            LinkFrame::SessionJoin { session, group, opcode, caller } => {
                let group = self.group(group)?;
                let change = Box::new((group, push(group, opcode)?, caller));
                Packet::Session(session, SessionOrder::GroupChange(change))
            }
            LinkFrame::ActorMember { group, id, joins } => {
                let joins = joins.map(|(wire, host)| self.wrap(wire).map(|wrap| (wrap, host)));
                let member = GroupMember::Actor(id, joins.transpose()?);
                membership(self.group(group)?, member)
            }
            LinkFrame::SessionMember { group, session, opcode } => {
                let group = self.group(group)?;
                membership(group, GroupMember::Session(session, push(group, opcode)?))
            }
            LinkFrame::Fanout { message, source, actors, sessions } => {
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
                let payload = codec.read(bytes, engine)?;
                Packet::Fanout(Box::new(Fanout { payload, source, actors, sessions }))
            }

            LinkFrame::Relay { session, from, step } => Packet::Session(
                session,
                SessionOrder::Relay(RelayPacket { from, step, bytes }.into()),
            ),
            LinkFrame::Withdraw { id, attempt } => Packet::Withdraw(id, attempt),
            LinkFrame::ConfirmSession { session, id } => {
                Packet::Session(session, SessionOrder::Confirm(id))
            }
            LinkFrame::Shipment { id, epoch, attempt, shard } => {
                let actor = [bytes, Bytes::new()];
                Packet::Shipment(Box::new(Shipment {
                    id,
                    epoch,
                    attempt,
                    shard,
                    actor,
                    decoded: None,
                }))
            }

            LinkFrame::Piece { last } => Packet::Piece { last, bytes },
            LinkFrame::Rehosted { group, id, to } => Packet::Rehosted(self.group(group)?, id, to),
        })
    }
}
