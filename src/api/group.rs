//! Groups of actors and sessions.

use super::request::request;
use super::{Handles, Message, Pending};
use crate::id::EngineId;
use crate::protocol::{Awaits, DeadLetter, GroupKey, GroupUse, Shared, Value, Wrap, Wrapper};
use std::any::{TypeId, type_name};
use std::marker::PhantomData;
use std::sync::Arc;

/// Actors and sessions that all receive each `M`. Get one from
/// [`Handle::group`](crate::Handle::group).
///
/// Actors join with [`Context::join`](crate::Context::join), and sessions with
/// [`Session::join`](crate::gate::Session::join). Membership follows a move and ends with the member.
pub struct Group<M> {
    pub(crate) engine: EngineId,
    number: u64,
    message: PhantomData<fn(M)>,
}

impl<M: Send + Sync + 'static> Group<M> {
    pub(super) fn new(engine: EngineId, number: u64) -> Self {
        Self { engine, number, message: PhantomData }
    }

    /// The number that the group was named by.
    pub fn number(self) -> u64 {
        self.number
    }

    pub(crate) fn key(self) -> GroupKey {
        GroupKey { number: self.number, message: TypeId::of::<M>() }
    }

    /// Sends one shared copy of `message` to every member, and gives their number.
    ///
    /// An actor's broadcasts reach each member in order with all else that it sends there. From
    /// outside threads, the broadcasts to one group are in order only with each other.
    ///
    /// It waits for nobody. An actor that is a whole [`backlog`](crate::Config::backlog) behind
    /// misses the message, which goes to the dead-letter hook. A session that does not read is closed.
    ///
    /// In a cluster, a broadcast or a join fails with [`NotPortable`](crate::Error::NotPortable)
    /// unless `M` is in [`Schema::group`](crate::cluster::Schema::group),
    /// [`session_group`](crate::cluster::Schema::session_group) or
    /// [`local_group`](crate::cluster::Schema::local_group).
    pub fn broadcast(self, message: M) -> Pending<usize> {
        let (key, payload): (_, Shared) = (self.key(), Arc::new(message));
        let from_hook = DeadLetter::is_in_hook();
        request(self.engine, self.number, Awaits::Other, move |core, caller| {
            let checked = core.env.check_group(key, type_name::<M>(), GroupUse::Broadcast);
            let reached =
                checked.map(|()| core.broadcast(key, &payload, size_of::<M>(), from_hook));
            core.reply(caller, reached.map(Value::new));
            core.env.defer(|| drop(payload));
        })
    }
}

impl<M> Clone for Group<M> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<M> Copy for Group<M> {}

impl<M> PartialEq for Group<M> {
    fn eq(&self, other: &Self) -> bool {
        (self.number, self.engine) == (other.number, other.engine)
    }
}

impl<M> Eq for Group<M> {}

impl<M> std::hash::Hash for Group<M> {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.number.hash(state);
    }
}

impl<M> std::fmt::Debug for Group<M> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Group<{}>({})", type_name::<M>(), self.number)
    }
}

/// A group's message as a member receives it. It dereferences to the `M` that all members share.
#[derive(Debug)]
pub struct Broadcast<M>(Arc<M>);

impl<M: Send + Sync + 'static> Broadcast<M> {
    pub(crate) fn new(payload: Shared) -> Self {
        Self(payload.downcast().expect("the type is part of the group's key"))
    }
}

impl<M> Clone for Broadcast<M> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M> std::ops::Deref for Broadcast<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.0
    }
}

impl<M: Send + Sync + 'static> Message for Broadcast<M> {
    type Reply = ();
}

pub(crate) fn wrap<A: Handles<Broadcast<M>, Via>, M: Send + Sync + 'static, Via>() -> Wrap {
    const {
        &Wrapper {
            route: TypeId::of::<(A, Broadcast<M>)>(),
            message: TypeId::of::<M>(),
            name: type_name::<Broadcast<M>>,
            pack: |payload| A::pack_quiet(Broadcast::new(payload)),
        }
    }
}
