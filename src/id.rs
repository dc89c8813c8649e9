//! Names for actors and for the places where they run.

use serde::{Deserialize, Serialize};
use std::ops::Range;

/// An actor's stable name. It stays the same wherever the actor moves.
///
/// An id names a role: a message in flight when its actor stops may reach the next actor under
/// that id.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    derive_more::Display,
    derive_more::From,
)]
pub struct ActorId(u64);

impl ActorId {
    /// The ids that the engine never makes. Choose your own from these if you use names or fresh ids.
    pub const CHOSEN: Range<u64> = 0..1 << 63;
    /// Where [`fresh_id`](crate::Handle::fresh_id) takes its ids from.
    pub const FRESH: Range<u64> = 1 << 63..3 << 62;
    /// The ids of [named](crate::Handle::named) actors.
    pub const NAMED: Range<u64> = 3 << 62..u64::MAX << 32;

    /// Every `u64` is a valid id.
    #[inline]
    pub const fn new(id: u64) -> Self {
        Self(id)
    }

    /// The number inside.
    #[inline]
    pub const fn get(self) -> u64 {
        self.0
    }
}

/// Where an actor should start or move to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    pub(crate) node: Option<u32>,
    pub(crate) shard: Option<usize>,
}

impl Place {
    /// Any other node that takes actors.
    pub(crate) const ELSEWHERE: Self = Self { node: None, shard: None };

    /// The shard with this index, counted from 0, on the node where the actor is.
    pub const fn shard(shard: usize) -> Self {
        Self { node: None, shard: Some(shard) }
    }

    /// The node with this number. An actor that comes from another runs on its id's home shard.
    pub const fn node(node: u32) -> Self {
        Self { node: Some(node), shard: None }
    }

    /// The same node, at the shard with this index.
    pub const fn with_shard(self, shard: usize) -> Self {
        Self { shard: Some(shard), ..self }
    }
}

/// Who decides where the activated actors of one type run. See [`Actor::PLACEMENT`](crate::Actor::PLACEMENT).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Placement {
    /// They start where the placement policy says, and are rebalanced between nodes and shards.
    Balanced,
    /// They start where the placement policy says, and are not rebalanced.
    Once,
    /// They start on the node that asks for them, if it takes actors, and are not rebalanced.
    Local,
}

/// Where an actor was found. See [`Handle::locate`](crate::Handle::locate).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Location {
    /// The node's number. An engine outside any cluster is node 1.
    pub node: u32,
    /// The shard's index on that node.
    pub shard: usize,
}

/// The place beside the actor that was found, unless that has moved since.
impl From<Location> for Place {
    fn from(found: Location) -> Self {
        Self::node(found.node).with_shard(found.shard)
    }
}

/// Tells the engines of one process apart. Never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct EngineId(pub u32);

/// The shard that owns `key`. The mix is SplitMix64's, fixed so that every build agrees.
#[inline]
pub(crate) fn home_shard(key: u64, shards: usize) -> usize {
    (((mix(key) >> 32) * shards as u64) >> 32) as usize
}

#[inline]
pub(crate) fn mix(key: u64) -> u64 {
    let key = (key ^ (key >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let key = (key ^ (key >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    key ^ (key >> 31)
}
