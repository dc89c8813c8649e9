//! How much nodes and shards have to do, and what they are told to give away.

use super::{ActorName, MemberId};
use crate::ActorId;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The `busy` of a shard that runs handlers all the time.
pub const FULLY_BUSY: u64 = 1_000_000;
/// Below this, a shard or a node is judged by its number of actors alone.
pub const HOT: u64 = FULLY_BUSY / 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardLoad {
    pub busy: u64,
    pub actors: u64,
    /// Those that rebalancing may move.
    pub movable: u64,
}

/// The sums of a node's shards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Load {
    pub busy: u64,
    pub actors: u64,
    /// It is nearly full, or out of reach, and should be given no actors.
    pub is_closed: bool,
}

pub type Loads = BTreeMap<MemberId, Load>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Busy,
    Actors,
}

/// What one shard should move to one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// A node, and a shard of it if that matters.
    pub to: (MemberId, Option<usize>),
    pub measure: Measure,
    pub amount: u64,
    /// Moving an actor that weighs more would only move the problem.
    pub largest: u64,
}

/// What passes between the first shard of a node, which plans, and all its shards.
#[derive(Debug)]
pub enum BalanceStep {
    /// To the first shard: a leader with so many followers has been told to move, for their time.
    Leading(u64),
    Report(ShardLoad),
    Loads(Arc<Loads>),
    Shed(Vec<Quota>),
}

/// Which actors a factory is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum IdSet {
    Range { first: u64, last: u64 },
    Named { kind: u64, is_durable: bool },
}

impl IdSet {
    pub fn covers(self, id: ActorId, name: Option<&ActorName>) -> bool {
        match (self, name) {
            (Self::Range { first, last }, None) => (first..=last).contains(&id.get()),
            (Self::Range { .. }, Some(_)) => false,
            (Self::Named { kind, .. }, Some(name)) => kind == name.kind(),
            // The store may have the name.
            (Self::Named { is_durable, .. }, None) => {
                is_durable && ActorId::NAMED.contains(&id.get())
            }
        }
    }
}

/// A node that could take an actor. Its figures are up to a second old.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct NodeLoad {
    /// Its number.
    pub node: u32,
    /// Its number of shards.
    pub shards: usize,
    /// Its actors of all types. A follower is counted where its leader is.
    pub actors: u64,
    /// The share of its shards' time that goes to handlers, from 0 to 1.
    pub busy: f64,
}

/// What a placement policy is asked. See [`Builder::placement`](crate::Builder::placement).
#[derive(Clone, Copy, Debug)]
pub struct PlacementRequest<'a> {
    /// The actor.
    pub id: ActorId,
    /// The node that asks.
    pub here: u32,
    /// The nodes that take actors and have a factory for this one, by number. It is never empty.
    pub nodes: &'a [NodeLoad],
    pub(crate) name: Option<&'a ActorName>,
}

pub type PlacementPolicy = Arc<dyn Fn(PlacementRequest) -> Option<u32> + Send + Sync>;
