//! Describing one type of durable actor.

use super::Durable;
use super::unloaded::Unloaded;
use crate::cluster::derived::Layouts;
use crate::cluster::{Portable, stored};
use crate::protocol::link::TypeCodec;
use crate::protocol::{DurableKind, Shared, State, StoredType};
use crate::{Actor, ActorId, Handles, Message, StartError};
use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

/// A durable actor `A` whose stored state is a `T`. See [`Builder::durable`](crate::Builder::durable).
#[derive(derive_more::Debug)]
#[debug("DurableType({})", kind.state)]
#[must_use]
pub struct DurableType<A, T> {
    kind: DurableKind,
    needs_name: bool,
    types: PhantomData<fn(T) -> A>,
}

/// What an engine keeps of one.
#[derive(Clone)]
pub struct Registration {
    pub kind: Arc<DurableKind>,
    /// Makes the actor as it is before its load.
    pub unloaded: fn() -> Box<dyn State>,
    pub actor: TypeId,
    /// Its factory takes a name.
    pub needs_name: bool,
    /// Its `wire` is not set.
    pub codec: TypeCodec<dyn State, Box<dyn State>>,
}

pub(super) fn stored_type<T: Portable>() -> StoredType {
    StoredType { name: T::NAME.into(), version: T::VERSION }
}

impl<A: Actor, T: Portable + Clone + Default + Sync> DurableType<A, T> {
    /// `factory` makes the actor around its state, which is the default if none is stored. It runs on the
    /// shard after each load, as after a move to another node, and supplies all that is not stored.
    pub fn new(factory: impl Fn(ActorId, Durable<T>) -> A + Send + Sync + 'static) -> Self {
        Self::with(false, move |id, _, state| factory(id, state))
    }

    /// The same with the actor's name, for [`Builder::durable_named`](crate::Builder::durable_named).
    pub fn named(factory: impl Fn(&str, Durable<T>) -> A + Send + Sync + 'static) -> Self {
        Self::with(true, move |_, name, state| factory(name.expect("the builder checks it"), state))
    }

    fn with(
        needs_name: bool,
        factory: impl Fn(ActorId, Option<&str>, Durable<T>) -> A + Send + Sync + 'static,
    ) -> Self {
        let kind = DurableKind {
            state: stored_type::<T>(),
            encode: |state| {
                stored::encode::<T>(state.downcast_ref().expect("its actor has made it"))
            },
            state_readers: Vec::new(),
            timer_readers: Vec::new(),
            factory: Box::new(move |copy, name, state| {
                Box::new(factory(copy.id, name, Durable::new(copy, state)))
            }),
        };
        T::earlier(Self { kind, needs_name, types: PhantomData }.state_from::<T>())
    }

    /// Converts a state that was stored as an `Old` when it is loaded. Its next change stores it as a `T`.
    pub fn state_from<Old: Portable + Into<T>>(mut self) -> Self {
        self.kind.state_readers.push((stored_type::<Old>(), |bytes, engine| {
            Ok(Arc::new(stored::decode::<Old, T>(bytes, engine)?) as Shared)
        }));
        self
    }

    /// Lets the actor set [durable timers](crate::Context::durable_after) with an `M`. Write it as
    /// `.timer::<Expire, _>()`.
    pub fn timer<M: Message + Portable, Via>(self) -> Self
    where
        A: Handles<M, Via>,
    {
        M::earlier(EarlierTimers::<A, T, Via>(self.timer_from::<M, M, Via>(), PhantomData)).0
    }

    /// Converts the timers that were stored with an `Old`. Name `M` in [`timer`](Self::timer) too.
    pub fn timer_from<M: Message, Old: Portable + Into<M>, Via>(mut self) -> Self
    where
        A: Handles<M, Via>,
    {
        // Only the present version may be set.
        let route = TypeId::of::<(A, Old)>();
        self.kind.timer_readers.push((stored_type::<Old>(), route, |bytes, engine| {
            stored::decode::<Old, M>(bytes, engine).map(A::pack)
        }));
        self
    }

    pub(crate) fn into_registration(self) -> Registration {
        // Only its mailbox crosses, and the other node loads it.
        let codec = TypeCodec::<dyn State, Box<dyn State>> {
            wire: 0,
            encode: |_, _| Ok(()),
            decode: |_, _| Ok(Box::new(Unloaded::of::<A>(false))),
        };
        let unloaded = || Box::new(Unloaded::of::<A>(true)) as Box<dyn State>;
        let (kind, actor) = (Arc::new(self.kind), TypeId::of::<A>());
        Registration { kind, unloaded, actor, needs_name: self.needs_name, codec }
    }
}

impl<A: Actor, T: Portable + Clone + Default + Sync> Layouts<T> for DurableType<A, T> {
    fn and<Old: Portable + Into<T>>(self) -> Self {
        self.state_from::<Old>()
    }
}

struct EarlierTimers<A, T, Via>(DurableType<A, T>, PhantomData<Via>);

impl<A: Handles<M, Via>, T: Portable + Clone + Default + Sync, M: Message, Via> Layouts<M>
    for EarlierTimers<A, T, Via>
{
    fn and<Old: Portable + Into<M>>(self) -> Self {
        Self(self.0.timer_from::<M, Old, Via>(), PhantomData)
    }
}

impl Registration {
    /// With one name and version, the second type would read the first one's bytes or never be used.
    pub fn check(&self) -> Result<(), StartError> {
        let states: Vec<_> = self.kind.state_readers.iter().map(|reader| &reader.0).collect();
        let timers = self.kind.timer_readers.iter().map(|reader| &reader.0).collect();
        for types in [states, timers] {
            if let Some((_, twice)) =
                types.iter().enumerate().find(|(at, it)| types[..*at].contains(it))
            {
                let reason =
                    format!("{twice} is named twice; an earlier layout needs another VERSION");
                return Err(StartError::Setting { key: "durable", reason });
            }
        }
        Ok(())
    }
}
