//! The names of shards, actors' slots, calls and sessions, as other shards hold them.

use super::{Identity, MemberId};
use crate::protocol::store::Key;
use serde::{Deserialize, Serialize};

/// Stands for "no actor" where a slot's index is expected.
pub const NOBODY: u32 = u32::MAX;

/// One end of a link: a shard of one member. A lone engine is member 0.
#[derive(
    Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, derive_more::Debug,
)]
#[debug("{}.{}", self.member(), self.shard())]
pub struct Port(u32);

impl Port {
    pub const MAX_MEMBER: MemberId = (1 << 24) - 1;
    /// In a set of links, a congested one to another node. It shares the bit of shard 63.
    pub const REMOTE: u64 = 1 << 63;

    #[inline]
    pub const fn of(member: MemberId, shard: usize) -> Self {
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

impl Caller {
    /// For a request that has been neither retried nor moved.
    #[inline(always)]
    pub fn new(port: Port, call: Key, client: bool) -> Self {
        Self { port, call, retried: false.into(), client: client.into(), hops: 0 }
    }
}

/// Set in the index of a call that a visiting session has made. The shard that holds it follows.
const DETOUR: u32 = 1 << 31;
const DETOUR_INDEX_BITS: u32 = 23;

/// The reply to a visiting session goes by way of the session's anchor, like the pushes, so that
/// neither overtakes the other.
impl Caller {
    /// `None` if the call's index leaves no room for the shard.
    #[inline(always)]
    pub fn by_way_of(mut self, anchor: Option<Port>) -> Option<Self> {
        if let Some(anchor) = anchor {
            let index = Some(self.call.index).filter(|index| index >> DETOUR_INDEX_BITS == 0)?;
            self.call.index = DETOUR | (self.port.shard() as u32) << DETOUR_INDEX_BITS | index;
            self.port = anchor;
        }
        Some(self)
    }

    /// Where a reply that is made at `here` goes first.
    #[inline(always)]
    pub fn first_stop(self, here: Port) -> Port {
        let is_held =
            detour(self.call).is_some_and(|(shard, _)| Port::of(self.port.member(), shard) == here);
        if is_held { here } else { self.port }
    }
}

/// For a call from [`Caller::by_way_of`]: the shard that holds it, and its key there.
#[inline(always)]
pub fn detour(mut call: Key) -> Option<(usize, Key)> {
    let shard = call.index.checked_sub(DETOUR)? >> DETOUR_INDEX_BITS;
    call.index %= 1 << DETOUR_INDEX_BITS;
    Some((shard as usize, call))
}

/// A `bool` with no spare values. `Option<Caller>` would keep its tag in those of a real one, and be
/// copied in odd pieces that stall the processor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "bool", into = "bool")]
pub struct Flag(u8);

impl From<Flag> for bool {
    #[inline(always)]
    fn from(flag: Flag) -> Self {
        flag.0 != 0
    }
}

impl From<bool> for Flag {
    #[inline(always)]
    fn from(is_set: bool) -> Self {
        Self(is_set.into())
    }
}

/// A session's fixed address. Its shard is the session's anchor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SessionRef {
    pub port: Port,
    pub key: Key,
    /// Ports and keys repeat in other clusters, and after a restart of the directory.
    pub identity: Identity,
}

impl SessionRef {
    /// One that every engine takes for closed. Different sessions stay different, as keys of a map must.
    pub fn closed(self) -> Self {
        let low = self.identity.to_bits() as u32 ^ self.port.to_bits().reverse_bits();
        let identity = Identity::from_bits(u64::MAX << 32 | u64::from(low));
        Self { port: Port::of(0, 0), key: self.key, identity }
    }
}

/// A name that no shard makes twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Token {
    pub serial: u64,
    pub port: Port,
}

/// `None` if nobody waits for an answer.
pub type ReplyTo = Option<Caller>;
