//! Packets as they cross between nodes: a [`Signal`], or a `LinkFrame` and then its payload.
//! Messages and replies have a [`ShortHeader`](super::ShortHeader) in its place.

mod read;
mod write;

use super::{TypeTable, WireType};
use crate::protocol::data::{
    Caller, Envelope, GroupKey, GroupUse, Kind, MemberId, Order, Parcel, RelayStep, SessionRef,
    Wrap, tagged,
};
use crate::protocol::store::{Describe, Key};
use crate::wire::Refusal;
use crate::{ActorId, Error, Result};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

tagged! {
    /// The packets that need the schema to cross. Any change to these types is a new link version.
    enum LinkFrame {
        Data { id: ActorId, key: Key, source: u32, head: Head } = 0,
        Bounce { id: ActorId, source: u32, head: Head } = 1,
        Reply { call: Key, retried: bool, outcome: ReplyOutcome } = 2,
        Push { session: SessionRef, opcode: u16 } = 8,
        Close { session: SessionRef, cause: Refusal } = 9,
        SessionJoin { session: SessionRef, group: WireGroup, opcode: Option<u16>, caller: Caller } = 10,
        ActorMember { group: WireGroup, id: ActorId, joins: Option<(WireType, MemberId)> } = 11,
        SessionMember { group: WireGroup, session: SessionRef, opcode: Option<u16> } = 12,
        Fanout {
            message: WireType,
            source: u32,
            actors: Vec<(ActorId, Key, WireType)>,
            sessions: Vec<(Key, u16)>,
        } = 13,

        Shipment { id: ActorId, epoch: u64, attempt: u64, shard: Option<usize> } = 15,
        Piece { last: bool } = 18,
        Rehosted { group: WireGroup, id: ActorId, to: (MemberId, u64) } = 23,
        Withdraw { id: ActorId, attempt: u64 } = 28,
        ConfirmSession { session: SessionRef, id: ActorId } = 29,
        Relay { session: SessionRef, from: SessionRef, step: RelayStep } = 30,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Head {
    content: Content,
    caller: Option<Caller>,
}

impl Head {
    pub fn is_labelled(&self) -> bool {
        matches!(self.content, Content::Message(super::LABELLED))
    }
}

#[derive(Serialize, Deserialize)]
enum Content {
    Message(WireType),
    Order(Order),
}

#[derive(Serialize, Deserialize)]
enum ReplyOutcome {
    Refused(Refusal),
    Failed(Error),
}

pub type WireGroup = (u64, WireType);

/// A message that this node cannot read. It fails on arrival, and is never handled.
pub struct Unreadable(pub Box<Error>);

impl Unreadable {
    #[cold]
    pub fn envelope(error: Error, caller: Option<Caller>) -> Envelope {
        Envelope { parcel: Parcel::described::<_, Self>(Self(Box::new(error))), caller }
    }
}

impl Describe<Kind> for Unreadable {
    const META: &'static Kind = &Kind::internal::<Self>(|| "a message from another node", true);
}

/// A message in an earlier version, on its way back to a node that could not read the present one.
struct Verbatim(WireType, Box<Bytes>);

impl Describe<Kind> for Verbatim {
    const META: &'static Kind = Unreadable::META;
}

impl TypeTable {
    /// The message as it came, if its type is unknown here or reading it would convert it.
    #[cold]
    pub fn unconverted(&self, wire: WireType, payload: &Bytes) -> Option<Parcel> {
        let rust = self.messages.of_wire(wire).map(|known| known.0);
        let present = rust.and_then(|rust| self.messages.of_type(rust, || ""));
        (!present.is_ok_and(|present| present.wire == wire))
            .then(|| Parcel::described::<_, Verbatim>(Verbatim(wire, payload.clone().into())))
    }

    /// In a cluster, a group must reach every node or be declared local.
    pub fn allows(&self, group: GroupKey, usage: GroupUse) -> bool {
        self.is_local(group)
            || match usage {
                GroupUse::Broadcast => self.wire_group(group).is_ok(),
                GroupUse::Actor(wrap) => self.member_actors.contains_key(&wrap.route),
                GroupUse::Session => self.member_sessions.contains_key(&group.message),
            }
    }

    pub fn is_local(&self, group: GroupKey) -> bool {
        self.local_groups.contains(&group.message)
    }

    pub fn wire_group(&self, group: GroupKey) -> Result<WireGroup> {
        Ok((group.number, self.broadcasts.of_type(group.message, || "a group's message")?.wire))
    }

    pub fn group(&self, (number, wire): WireGroup) -> Result<GroupKey> {
        Ok(GroupKey { number, message: self.broadcasts.of_wire(wire)?.0 })
    }

    pub fn wire_wrap(&self, wrap: Wrap) -> Result<WireType> {
        Ok(self.messages.of_type(wrap.route, wrap.name)?.wire)
    }

    pub fn wrap(&self, wire: WireType) -> Result<Wrap> {
        let wrap = self.member_actors.get(&self.messages.of_wire(wire)?.0);
        wrap.copied().ok_or_else(|| Error::unknown_type(wire))
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
