//! Packets as they cross between nodes: a postcard `Frame`, and then its payload.
//! Messages and replies have a [`ShortHeader`] in its place.

mod read;
mod write;

use super::MemberId;
use super::schema::{Schema, WireType};
use crate::protocol::cycles::Probe;
use crate::protocol::delivery::Located;
use crate::protocol::packet::{Address, FenceFor};
use crate::protocol::{Caller, Describe, Envelope, GroupKey, Key, Kind, Order, Parcel, SessionRef};
use crate::wire::Refusal;
use crate::{ActorId, Error};
use serde::{Deserialize, Serialize};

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
    /// With epoch 0, which no entry has, it withdraws that attempt.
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

impl Schema {
    pub(in crate::protocol) fn is_local(&self, group: GroupKey) -> bool {
        self.local_groups.contains(&group.message)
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
        Ok(self.messages.of_type(wrap.route, wrap.name)?.wire)
    }

    pub(in crate::protocol) fn wrap(&self, wire: WireType) -> Result<crate::protocol::Wrap, Error> {
        let wrap = self.member_actors.get(&self.messages.of_wire(wire)?.0);
        wrap.copied().ok_or_else(|| Error::unknown_type(wire))
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod fixture;
