//! Changes to groups, and broadcasts.

use super::{Envelope, GroupPush, Letter, MemberId, Parcel, SessionRef, SharedView};
use crate::ActorId;
use crate::protocol::store::Key;
use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::Arc;

/// A broadcast's payload.
pub type Shared = Arc<dyn Any + Send + Sync>;

pub type Wrap = &'static Wrapper;

/// Makes a group's payload into a message for one type of actor.
pub struct Wrapper {
    pub route: TypeId,
    pub message: TypeId,
    pub name: fn() -> &'static str,
    pub pack: fn(Shared) -> Parcel,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct GroupKey {
    pub number: u64,
    pub message: TypeId,
}

/// A member, with the way to give it a payload. Without one, it leaves.
#[derive(Clone, Copy)]
pub enum GroupMember {
    Actor(ActorId, Option<(Wrap, MemberId)>),
    Session(SessionRef, Option<GroupPush>),
}

#[derive(Clone, Copy, derive_more::Debug)]
#[debug("{}", group.number)]
pub struct GroupChange {
    pub group: GroupKey,
    pub member: GroupMember,
}

/// The groups of one member, each with the way to give it a payload.
pub type Joined<T> = BTreeMap<GroupKey, T>;

/// Joins `group`, or without `how` leaves it. Returns false if that would pass `limit`.
pub fn set_group<T>(all: &mut Joined<T>, group: GroupKey, how: Option<T>, limit: usize) -> bool {
    let has_room = all.remove(&group).is_some() || all.len() < limit;
    how.is_none_or(|how| has_room && all.insert(group, how).is_none())
}

/// One broadcast for all the members behind one link.
#[derive(derive_more::Debug)]
#[debug("{:?}", (actors.len(), sessions.len()))]
pub struct Fanout {
    pub payload: Shared,
    pub source: u32,
    pub actors: Vec<(ActorId, Key, Wrap)>,
    pub sessions: Vec<(Key, u16, SharedView)>,
}

impl Fanout {
    pub fn letters(&self) -> impl Iterator<Item = (ActorId, Key, Letter)> {
        self.actors.iter().map(|&(id, key, wrap)| {
            let envelope = Envelope { parcel: (wrap.pack)(self.payload.clone()), caller: None };
            (id, key, Letter { envelope, source: self.source })
        })
    }
}

/// What someone is about to do with a group.
#[derive(Clone, Copy)]
pub enum GroupUse {
    Broadcast,
    Actor(Wrap),
    Session,
}
