//! What shards say to each other, and the plain data that names things across them.

use super::calls::Answer;
use super::cluster::{Emigration, LeaseState, MemberId, Shipment};
use super::cycles::Probe;
use super::delivery::{Letter, Located};
use super::groups::{Fanout, Membership};
use super::life::{Arrival, Birth, Evacuation, MovingActor, Release, Stay};
use super::session::SessionOrder;
use super::{Envelope, Key};
use crate::{ActorId, Error};
use serde::{Deserialize, Serialize};

/// One end of a link: a shard of one incarnation of a node. A lone engine is member 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Port(u32);

impl Port {
    pub const MAX_MEMBER: MemberId = (1 << 24) - 1;
    /// In a set of links, a congested one to another node. It shares the bit of shard 63.
    pub const REMOTE: u64 = 1 << 63;

    #[inline]
    pub fn of(member: MemberId, shard: usize) -> Self {
        Self(member << 8 | shard as u32)
    }

    #[inline]
    pub fn member(self) -> MemberId {
        self.0 >> 8
    }

    #[inline]
    pub fn shard(self) -> usize {
        self.0 as usize & 0xff
    }

    /// This link in a set of links within the node. Past 64 shards several share a bit, which
    /// costs only a few needless fences.
    #[inline]
    pub fn bit(self) -> u64 {
        1 << (self.0 % 64)
    }

    #[inline]
    pub fn to_bits(self) -> u32 {
        self.0
    }

    #[inline]
    pub fn from_bits(bits: u32) -> Self {
        Self(bits)
    }
}

impl std::fmt::Debug for Port {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.member(), self.shard())
    }
}

/// Where an actor is. It accepts from before it is published; once it refuses, it always will.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    pub port: Port,
    pub key: Key,
}

/// Where a reply goes: an entry in the calling shard's table.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Caller {
    pub port: Port,
    pub call: Key,
    /// The request took the retry path.
    pub retried: Flag,
    /// The reply is for a client, so it crosses nodes as its payload.
    pub client: Flag,
    /// Moves between nodes that the request has made inside a mailbox.
    pub hops: u16,
}

/// A `bool` with no spare values. `Option<Caller>` would keep its tag in those of a real one, and be
/// copied in odd pieces that stall the processor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub struct Flag(u8);

impl From<bool> for Flag {
    #[inline(always)]
    fn from(is_set: bool) -> Self {
        Self(is_set.into())
    }
}

impl From<Flag> for bool {
    #[inline(always)]
    fn from(flag: Flag) -> Self {
        flag.0 != 0
    }
}

impl Caller {
    /// For a request that has been neither retried nor moved.
    #[inline(always)]
    pub fn new(port: Port, call: Key, client: bool) -> Self {
        Self { port, call, retried: false.into(), client: client.into(), hops: 0 }
    }
}

/// A session's fixed address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionRef {
    pub port: Port,
    pub key: Key,
}

/// A name that no shard makes twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Token {
    pub serial: u64,
    pub port: Port,
}

/// Who asked for a fence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FenceFor {
    Sender(ActorId),
    Barrier(Key),
}

impl FenceFor {
    /// The link itself. No table grows to this index, so no barrier has its key.
    pub fn link() -> Self {
        Self::Barrier(Key::from_bits(u64::MAX).expect("its generation is not zero"))
    }
}

/// With a tag of one byte, the rest would be copied in odd pieces that stall the processor.
#[repr(u64)]
pub enum Packet {
    /// A message for the actor at `key`.
    Data {
        id: ActorId,
        key: Key,
        letter: Letter,
    },
    /// The same message, refused.
    Bounce {
        id: ActorId,
        letter: Letter,
    },
    Fence(FenceFor),
    /// All that was sent before the fence has arrived, and every bounce has been sent back.
    Fenced(FenceFor),
    /// The actor has handled this shard's messages up to the running total.
    Marked {
        id: ActorId,
        total: u32,
    },
    Reply {
        call: Key,
        retried: bool,
        client: bool,
        answer: Answer,
    },

    /// Asks the home shard for an address other than `refused`.
    Lookup {
        id: ActorId,
        refused: Option<Address>,
        activate: bool,
    },
    Located {
        id: ActorId,
        result: Located,
    },
    /// Tells the home shard where the actor is now.
    Publish {
        id: ActorId,
        address: Address,
    },
    /// Asks the home shard for an id.
    Claim(Box<Birth>),
    /// The id is granted: start the actor here.
    Install(Box<Birth>),
    Arrive(Box<(MovingActor, Arrival)>),
    Release(Box<Release>),

    /// Tells the home shard which session speaks for `id`.
    Bind {
        id: ActorId,
        session: SessionRef,
    },
    Unbind {
        id: ActorId,
        session: SessionRef,
    },
    Unbound {
        id: ActorId,
        session: SessionRef,
    },
    Session {
        key: Key,
        order: SessionOrder,
    },

    Membership(Box<Membership>),
    Fanout(Box<Fanout>),
    Probe(Box<Probe>),
    Lock {
        key: u64,
        caller: Caller,
        guard: super::locks::MakeGuard,
    },
    CancelLock {
        key: u64,
        call: Key,
    },
    Unlock {
        key: u64,
    },

    /// What follows on this link belongs to a new life of the node.
    Reborn(Box<LeaseState>),
    Emigration(Box<Emigration>),
    Shipment(Box<Shipment>),
    /// The destination has won the entry, or will not try.
    Verdict {
        id: ActorId,
        attempt: u64,
        result: Result<(), Error>,
    },
    /// The directory is gone, so the source asks for a verdict now, and keeps the actor if it may.
    Withdraw {
        id: ActorId,
        attempt: u64,
    },
    /// From the home shard of a draining node to the actor's own.
    Evacuate {
        id: ActorId,
        key: Key,
        evacuation: Evacuation,
    },
    /// The answer, if the actor has not left.
    Stayed {
        id: ActorId,
        why: Stay,
    },
    /// The call has gone to `member` in its target's mailbox.
    Relocated {
        call: Key,
        hops: u16,
        member: MemberId,
    },
    /// An actor of the group has left the sender's node for `member`.
    Rehosted {
        group: super::GroupKey,
        id: ActorId,
        member: MemberId,
    },
    /// Part of a large shipment. An empty last one takes the others back. Only a link sees these.
    Piece {
        last: bool,
        bytes: bytes::Bytes,
    },
    Draining,
    Goodbye,
    Farewell,
    Gone,
}

impl Packet {
    /// The actor whose state is inside.
    pub fn moving_actor(&self) -> Option<ActorId> {
        match self {
            Self::Arrive(arriving) => Some(arriving.0.id),
            Self::Emigration(emigration) => Some(emigration.moving_actor.id),
            _ => None,
        }
    }

    /// The messages inside a packet that will never be received.
    pub fn into_messages(self) -> Vec<(ActorId, Envelope)> {
        match self {
            Self::Data { id, letter, .. } | Self::Bounce { id, letter } => {
                vec![(id, letter.envelope)]
            }
            Self::Fanout(fanout) => {
                fanout.letters().map(|(id, _, letter)| (id, letter.envelope)).collect()
            }
            Self::Arrive(arriving) => arriving.0.into_messages(),
            Self::Emigration(emigration) => emigration.moving_actor.into_messages(),
            _ => Vec::new(),
        }
    }
}

#[cfg(feature = "simulation")]
impl std::fmt::Display for Packet {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Data { id, letter, .. } => write!(f, "Data for {id}: {}", letter.envelope),
            Self::Bounce { id, letter } => write!(f, "Bounce from {id}: {}", letter.envelope),
            Self::Fence(asker) => write!(f, "Fence {asker:?}"),
            Self::Fenced(asker) => write!(f, "Fenced {asker:?}"),
            Self::Marked { id, total } => write!(f, "Marked by {id} at {total}"),
            Self::Reply { call, answer, .. } => {
                write!(f, "Reply {call:?} {:?}", answer.as_ref().err())
            }
            Self::Lookup { id, refused, .. } => write!(f, "Lookup {id}, not {refused:?}"),
            Self::Located { id, result } => write!(f, "Located {id}: {result:?}"),
            Self::Publish { id, address } => write!(f, "Publish {id} at {address:?}"),
            Self::Claim(birth) => write!(f, "Claim {}", birth.id),
            Self::Install(birth) => write!(f, "Install {}", birth.id),
            Self::Arrive(arriving) => write!(f, "Arrive {}", arriving.0.id),
            Self::Release(release) => write!(f, "Release {}", release.id),
            Self::Bind { id, .. } => write!(f, "Bind {id}"),
            Self::Unbind { id, .. } => write!(f, "Unbind {id}"),
            Self::Unbound { id, .. } => write!(f, "Unbound {id}"),
            Self::Session { key, .. } => write!(f, "Session {key:?}"),
            Self::Membership(_) => write!(f, "Membership"),
            Self::Fanout(_) => write!(f, "Fanout"),
            Self::Probe(_) => write!(f, "Probe"),
            Self::Lock { key, .. } => write!(f, "Lock {key}"),
            Self::CancelLock { key, .. } => write!(f, "CancelLock {key}"),
            Self::Unlock { key } => write!(f, "Unlock {key}"),
            Self::Reborn(lease_state) => write!(f, "Reborn into life {}", lease_state.life),
            Self::Emigration(emigration) => write!(f, "Emigration {}", emigration.moving_actor.id),
            Self::Shipment(shipment) => write!(f, "Shipment {}", shipment.id),
            Self::Verdict { id, result, .. } => write!(f, "Verdict on {id}: {result:?}"),
            Self::Withdraw { id, .. } => write!(f, "Withdraw {id}"),
            Self::Evacuate { id, evacuation, .. } => write!(f, "Evacuate {id}: {evacuation:?}"),
            Self::Stayed { id, why } => write!(f, "Stayed {id}: {why:?}"),
            Self::Relocated { call, member, .. } => write!(f, "Relocated {call:?} to {member}"),
            Self::Rehosted { id, member, .. } => write!(f, "Rehosted {id} at {member}"),
            Self::Piece { .. } => write!(f, "Piece"),
            Self::Draining => write!(f, "Draining"),
            Self::Goodbye => write!(f, "Goodbye"),
            Self::Farewell => write!(f, "Farewell"),
            Self::Gone => write!(f, "Gone"),
        }
    }
}
