//! What a mailbox holds: users' messages and the engine's own orders.

use super::{
    Binding, Caller, Evacuation, MemberId, Port, Ready, Runner, SessionRef, StagedRunner, State,
    StopReason, Token, What, Work,
};
use crate::id::EngineId;
use crate::protocol::store::{Describe, Packed};
use crate::wire::Refusal;
use crate::{ActorId, Error, Place};
use serde::{Deserialize, Serialize};
use std::any::TypeId;

/// A reply.
pub type Value = Packed;
/// A message, with the way to handle it.
pub type Parcel = Packed<Kind>;

/// What is known at compile time about one message type for one actor type.
pub struct Kind {
    pub name: fn() -> &'static str,
    /// Stands for the actor's type and the message's together.
    pub route: TypeId,
    /// Concerns only an actor that exists now: it activates none, and is not retried.
    pub quiet: bool,
    pub run: Run,
    /// An instance of `serve_staged` or `serve_staged_async`.
    pub serve_staged: Option<StagedRunner>,
}

impl Kind {
    /// For the actor in `slot`, whose next message is of this kind.
    #[inline(always)]
    pub fn ready(&self, slot: u32) -> Ready {
        match self.run {
            Run::Plain(run) => Ready { run, index: slot, what: What::PlainHandler },
            Run::Async(run, _) => Ready { run, index: slot, what: What::Actor },
            Run::Order => Ready::actor(slot),
        }
    }

    /// For a type that the engine itself acts on.
    pub const fn internal<T: 'static>(name: fn() -> &'static str, quiet: bool) -> Self {
        Self { name, route: TypeId::of::<T>(), quiet, run: Run::Order, serve_staged: None }
    }
}

#[derive(Clone, Copy)]
pub enum Run {
    /// An instance of `serve`.
    Plain(Runner),
    /// An instance of `serve_async`, and the step that it is compiled for.
    Async(Runner, StartHandler),
    Order,
}

/// Hands the state back if the handler cannot begin.
pub type Begun = Result<Work, (Box<dyn State>, Mismatch)>;
type StartHandler = fn(Box<dyn State>, Parcel, &RunInfo) -> Begun;

pub enum Mismatch {
    /// The message is for another type of actor.
    Type(Parcel),
    /// A client's payload does not decode.
    Payload(Refusal),
}

/// What a handler or hook is told about its run.
#[derive(Clone, Copy)]
pub struct RunInfo {
    pub engine: EngineId,
    pub id: ActorId,
    pub caller: Option<Caller>,
}

/// Builds an actor's state on its shard.
pub type Make = Box<dyn FnOnce() -> Box<dyn State> + Send>;

/// The state to start with. A restart has none, and nor has a copy.
#[derive(Default, derive_more::Debug)]
#[debug("{}", _0.is_some())]
pub struct Factory(pub Option<Make>);

impl Clone for Factory {
    fn clone(&self) -> Self {
        Self(None)
    }
}

/// Orders queue, bounce and move like messages, which keeps them in order with messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Order {
    Move(Place),
    Moved,
    Stop(StopReason),
    CloseMailbox,
    /// Its running total goes back to that shard when the mailbox reaches it, or when it is discarded.
    Marker(Port, u32),
    Tick(Token),
    /// From that watcher.
    Watch(ActorId, Token),
    Unwatch(Token),
    Notice(ActorId, Token, StopReason),
    SessionOpened(Box<Binding>),
    SessionClosed(SessionRef),
    /// Asks whether the watch still stands, since the target may have died with its node.
    ConfirmWatch(ActorId, Token),
    /// Like `SessionOpened`, but replaces nobody. It is for an actor that started after the login.
    SessionRemains(Box<Binding>),
    /// The client has resumed from there.
    SessionReaddressed(Box<(SessionRef, std::net::SocketAddr)>),
    /// Has a durable actor look at its first durable timer.
    DurableTick,
    /// Only starts the actor, and is answered.
    Ping,
    /// These two are from that follower.
    Follow(ActorId),
    Unfollow(ActorId),
    /// That leader is there, or leads this actor no more.
    Lead(ActorId, Option<Port>),
    // The rest never cross. They are last because variants go by position.
    /// Runs the `started` hook.
    #[serde(skip)]
    Start(Factory),
    /// Goes before all other orders, so no later move can take it along.
    #[serde(skip)]
    MoveFailed(Box<crate::Error>),
    /// It stays behind if the actor leaves the node by another move first.
    #[serde(skip)]
    Evacuate(Evacuation),
    /// To that node and shard. Goes before all other orders too.
    #[serde(skip)]
    Rebalance(MemberId, Option<usize>),
    /// A test's move, which is not one by hand.
    #[cfg(feature = "simulation")]
    #[serde(skip)]
    Shuffle(Place),
}

struct OrderKind<const QUIET: bool>;

impl<const QUIET: bool> Describe<Kind> for OrderKind<QUIET> {
    const META: &'static Kind = &Kind::internal::<Order>(|| "order", QUIET);
}

impl Order {
    pub fn envelope(self, caller: Option<Caller>) -> Envelope {
        let parcel = match self {
            Self::Move(_) | Self::Ping | Self::CloseMailbox | Self::SessionOpened(..) => {
                Parcel::described::<_, OrderKind<false>>(self)
            }
            _ => Parcel::described::<_, OrderKind<true>>(self),
        };
        Envelope { parcel, caller }
    }
}

impl std::fmt::Debug for Parcel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.contents().get::<Order>() {
            Some(order) => order.fmt(f),
            None => f.write_str((self.contents().meta().name)()),
        }
    }
}

impl std::fmt::Debug for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}

// A marker must not allocate, and a mailbox node should be one cache line.
const _: () = assert!(size_of::<Order>() <= 32 && size_of::<Envelope>() <= 56);

pub type Answer = Result<Value, Error>;

#[derive(Debug)]
pub struct Envelope {
    pub parcel: Parcel,
    pub caller: Option<Caller>,
}

impl Envelope {
    /// Whether it is the engine's own, and not a user's message.
    pub fn is_order(&self) -> bool {
        self.parcel.contents().get::<Order>().is_some()
    }
}

/// A message on its way to a mailbox.
#[derive(Debug)]
pub struct Letter {
    pub envelope: Envelope,
    /// The slot of the actor that sent it. That actor stays until the letter has arrived or failed.
    pub source: u32,
}
