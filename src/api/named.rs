//! The handle through which a named actor is reached.

use super::addr::send_slowly;
use super::request::request;
use super::{Actor, Addr, Handle, Handles, Message, Pending};
use crate::protocol::{ActorName, Awaits, Envelope, Limit, Order, Parcel};
use crate::{ActorId, TrySendError};

/// Reaches the actor with one name, and starts it if need be. Get one from [`Handle::named`].
///
/// It works like an [`Addr`], and keeps one order with the `Addr` of the same actor. Each message carries
/// the name, which costs an allocation. On a hot path, use the `Addr` that [`start`](Self::start) gives.
#[derive_where(Clone, PartialEq, Eq, Hash)]
#[derive(derive_more::Debug)]
#[debug("NamedAddr<{}>({:?})", std::any::type_name::<A>(), name.text())]
pub struct NamedAddr<A> {
    addr: Addr<A>,
    name: ActorName,
}

impl<A: Actor> NamedAddr<A> {
    pub(crate) fn new(engine: Handle, name: ActorName) -> Self {
        Self { addr: engine.addr(name.id()), name }
    }

    /// The target's name.
    pub fn name(&self) -> &str {
        self.name.text()
    }

    /// The target's id, which is one of [`ActorId::NAMED`] and the same in every build.
    pub fn id(&self) -> ActorId {
        self.addr.id()
    }

    /// The target's engine.
    pub fn engine(&self) -> Handle {
        self.addr.engine()
    }

    /// Like [`Addr::try_send`].
    pub fn try_send<M: Message, Via>(&self, message: M) -> Result<(), TrySendError<M>>
    where
        A: Handles<M, Via>,
    {
        let bytes = message.weight();
        self.addr.try_send_slowly(message, bytes, |message| self.label(A::pack(message)))
    }

    /// Like [`Addr::send`].
    pub fn send<M: Message, Via>(&self, message: M) -> Pending<()>
    where
        A: Handles<M, Via>,
    {
        let bytes = message.weight();
        send_slowly(self.engine().engine, self.id(), self.label(A::pack(message)), bytes)
    }

    /// Like [`Addr::call`].
    #[must_use = "use `send` if the reply and any error do not matter"]
    pub fn call<M: Message, Via>(&self, message: M) -> Pending<M::Reply>
    where
        A: Handles<M, Via>,
    {
        let bytes = message.weight();
        call(self.engine(), self.id(), bytes, self.label(A::pack(message)))
    }

    /// Starts the actor unless it runs, and gives its plain address, through which it can also be
    /// moved, stopped, watched or logged in as.
    ///
    /// That address has no name. So once the actor has stopped, it starts the actor again only if that is
    /// durable and has stored something.
    pub fn start(&self) -> Pending<Addr<A>> {
        ping(self.engine(), self.into_parts()).giving(self.addr)
    }

    fn label(&self, parcel: Parcel) -> Parcel {
        parcel.for_name(Some(self.name.clone()))
    }
}

fn call<T>(engine: Handle, id: ActorId, bytes: usize, parcel: Parcel) -> Pending<T> {
    request(engine.engine, id.get(), Awaits::Actor(id), move |core, caller| {
        core.send(id, bytes, Limit::Backlog, Envelope { parcel, caller: Some(caller) }).ok();
    })
}

/// Starts the actor if need be, and ends when its mailbox has come that far.
pub fn ping<T>(engine: Handle, (id, name): (ActorId, Option<ActorName>)) -> Pending<T> {
    call(engine, id, 0, ping_parcel(name))
}

pub(super) fn ping_parcel(name: Option<ActorName>) -> Parcel {
    Order::Ping.envelope(None).parcel.for_name(name)
}

/// An [`Addr`] or a [`NamedAddr`] of an `A`. Do not implement this trait.
pub trait Recipient<A> {
    #[doc(hidden)]
    fn engine(&self) -> Handle;

    #[doc(hidden)]
    fn into_parts(self) -> (ActorId, Option<ActorName>);
}

impl<A: Actor> Recipient<A> for Addr<A> {
    fn engine(&self) -> Handle {
        Addr::engine(*self)
    }

    fn into_parts(self) -> (ActorId, Option<ActorName>) {
        (self.id(), None)
    }
}

impl<A: Actor> Recipient<A> for NamedAddr<A> {
    fn engine(&self) -> Handle {
        self.addr.engine()
    }

    fn into_parts(self) -> (ActorId, Option<ActorName>) {
        (self.id(), Some(self.name))
    }
}

impl<A: Actor> Recipient<A> for &NamedAddr<A> {
    fn engine(&self) -> Handle {
        self.addr.engine()
    }

    fn into_parts(self) -> (ActorId, Option<ActorName>) {
        self.clone().into_parts()
    }
}
