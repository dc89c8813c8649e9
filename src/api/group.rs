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
#[derive_where(Clone, Copy, PartialEq, Eq, Hash)]
#[derive(derive_more::Debug)]
#[debug("Group<{}>({number})", type_name::<M>())]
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
            let reached = checked.map(|()| core.broadcast(key, &payload, from_hook));
            core.reply(caller, reached.map(Value::new));
            core.env.defer(|| drop(payload));
        })
    }
}

impl<M: 'static> Group<M> {
    pub(crate) fn key(self) -> GroupKey {
        GroupKey { number: self.number, message: TypeId::of::<M>() }
    }
}

/// A group's message as a member receives it. It dereferences to the `M` that all members share.
#[derive_where(Clone)]
#[derive(Debug, derive_more::Deref)]
#[deref(forward)]
pub struct Broadcast<M>(Arc<M>);

impl<M: Send + Sync + 'static> Broadcast<M> {
    pub(crate) fn new(payload: Shared) -> Self {
        Self(payload.downcast().expect("the type is part of the group's key"))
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
