//! Describing an engine before it starts.

use super::Engine;
use super::threads::DeathHook;
use crate::cluster::{
    Cluster, MemberEvent, MemberHook, Named, PlacementRequest, Portable, kind_of,
};
use crate::durable::{DurableType, Registration, Store};
use crate::hub::{ForeignRuntime, next_engine_id};
use crate::protocol::{
    Activation, DeadLetter, DeadLetterHook, DurableKind, IdSet, MakeActivated, NodeSetup,
    PlacementPolicy, Setup,
};
use crate::{Actor, ActorId, Config, StartError};
use std::any::TypeId;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Bound, RangeBounds};
use std::sync::Arc;

/// Describes an engine. Get one from [`Engine::builder`].
#[derive(Clone, Default, derive_more::Debug)]
#[must_use]
pub struct Builder {
    config: Config,
    pub(crate) shards: Option<usize>,
    #[debug(skip)]
    activations: Vec<Activation>,
    /// A factory that takes a name has been given numeric ids.
    lacks_names: bool,
    #[debug(skip)]
    policy: Option<PlacementPolicy>,
    runtime: ForeignRuntime,
    #[debug(skip)]
    on_dead_letter: Option<DeadLetterHook>,
    #[debug(skip)]
    on_shard_death: Option<DeathHook>,
    #[debug(skip)]
    pub(crate) on_member: Option<MemberHook>,
    pub(crate) cluster: Option<Cluster>,
    #[debug(skip)]
    durable: Vec<Registration>,
    #[debug(skip)]
    pub(crate) store: Option<Arc<dyn Store>>,
}

impl Builder {
    /// Replaces every setting, except a number given to [`shards`](Self::shards).
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Overrides [`Config::shards`], whether [`config`](Self::config) comes before or after.
    pub fn shards(self, shards: usize) -> Self {
        Self { shards: Some(shards), ..self }
    }

    /// Starts an actor for any of `ids` when a message comes for it and none exists: once, however
    /// many sources race. Watches, broadcasts and stops start none. It starts on the node that the
    /// [`placement`](Self::placement) policy chooses, and is rebalanced; see [`Actor::PLACEMENT`].
    ///
    /// If the actor fails to start, its messages end with `StartFailed`, and so do those of the next
    /// [`retry_backoff`](Config::retry_backoff).
    pub fn activate<A: Actor>(
        self,
        ids: impl RangeBounds<u64>,
        factory: impl Fn(ActorId) -> A + Send + Sync + 'static,
    ) -> Self {
        self.add_activation::<A>(range(ids), Arc::new(move |id, _| Box::new(factory(id))), None)
    }

    /// Like [`activate`](Self::activate), for the actors that [`named`](crate::Handle::named) reaches.
    /// `factory` gets the name.
    pub fn activate_named<A: Actor + Named>(
        self,
        factory: impl Fn(&str) -> A + Send + Sync + 'static,
    ) -> Self {
        let ids = IdSet::Named { kind: kind_of::<A>(), is_durable: false };
        let make: MakeActivated = Arc::new(move |_, name| {
            Box::new(factory(name.expect("only a name finds this factory")))
        });
        self.add_activation::<A>(Some(ids), make, None)
    }

    /// Chooses the node on which each activated actor starts, and the only one to which rebalancing may take it.
    /// With `None`, or a node that is not on offer, it starts on the lighter of two at random, and may go to any.
    ///
    /// It runs on a shard of the node that first asks for the actor, and of any that would give it away. So
    /// give every node the same. It must not block.
    pub fn placement(
        self,
        policy: impl Fn(PlacementRequest) -> Option<u32> + Send + Sync + 'static,
    ) -> Self {
        Self { policy: Some(Arc::new(policy)), ..self }
    }

    /// Lets handlers, hooks, logins and blocking jobs use the sockets, timers and tasks of that runtime.
    /// Default: the runtime inside which the engine is started, if any.
    ///
    /// Shut the engine down before the runtime. On a runtime with one thread, use `.await` and
    /// [`shutdown_async`](Engine::shutdown_async), since `.wait()` would stop that thread.
    #[cfg(feature = "tokio")]
    pub fn tokio(self, runtime: tokio::runtime::Handle) -> Self {
        Self { runtime: ForeignRuntime(Some(runtime)), ..self }
    }

    /// Keeps the state of [`durable`](Self::durable) actors. Give every node of a cluster the same.
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// Like [`activate`](Self::activate), but each actor is loaded from the [`store`](Self::store), and
    /// nothing leaves it before its changes are committed there. It can move between nodes without being in
    /// [`Schema::actor`](crate::cluster::Schema::actor).
    pub fn durable<A: Actor, T: Portable + Clone + Default + Sync>(
        self,
        ids: impl RangeBounds<u64>,
        of: DurableType<A, T>,
    ) -> Self {
        self.add_durable::<A>(range(ids), of.into_registration())
    }

    /// Like [`durable`](Self::durable), for the actors that [`named`](crate::Handle::named) reaches. Their
    /// rows are found by [`Named::NAME`] and their own names, so the first must never change.
    pub fn durable_named<A: Actor + Named, T: Portable + Clone + Default + Sync>(
        self,
        of: DurableType<A, T>,
    ) -> Self {
        let ids = IdSet::Named { kind: kind_of::<A>(), is_durable: true };
        self.add_durable::<A>(Some(ids), of.into_registration())
    }

    fn add_durable<A: Actor>(mut self, ids: Option<IdSet>, registration: Registration) -> Self {
        let (unloaded, kind) = (registration.unloaded, registration.kind.clone());
        self.lacks_names |= registration.needs_name && !matches!(ids, Some(IdSet::Named { .. }));
        self.durable.push(registration);
        self.add_activation::<A>(ids, Arc::new(move |_, _| unloaded()), Some(kind))
    }

    fn add_activation<A: Actor>(
        mut self,
        ids: Option<IdSet>,
        make: MakeActivated,
        durable: Option<Arc<DurableKind>>,
    ) -> Self {
        let (actor, placement) = (TypeId::of::<A>(), A::PLACEMENT);
        self.activations.extend(ids.map(|ids| Activation { ids, actor, make, durable, placement }));
        self
    }

    /// Gets every one-way message that cannot be delivered, in place of the log. It runs on whichever
    /// thread found that out, so it must not block.
    ///
    /// It may send messages, as an outside thread does. If those fail too, they go to the log.
    pub fn on_dead_letter(self, hook: impl Fn(DeadLetter) + Send + Sync + 'static) -> Self {
        Self { on_dead_letter: Some(Arc::new(hook)), ..self }
    }

    /// Hears of each member of the cluster that joins or leaves, this node and those before it
    /// included. It runs on a thread of its own, in order, and never outside a cluster.
    pub fn on_member(self, hook: impl Fn(MemberEvent) + Send + Sync + 'static) -> Self {
        Self { on_member: Some(Arc::new(hook)), ..self }
    }

    /// Hears at once, with its index and the cause, if a shard itself dies. A panic in a handler or
    /// a hook is not that: it takes a fault in the engine or in the system beneath it.
    ///
    /// The dead shard's actors are lost, and open calls fail. The engine then shuts itself down, so
    /// the other actors still run their `stopped` hooks. Have `hook` wake the engine's owner, whose
    /// [`shutdown`](Engine::shutdown) waits for that. It runs on the dead shard and must not block.
    pub fn on_shard_death(self, hook: impl Fn(usize, &str) + Send + Sync + 'static) -> Self {
        Self { on_shard_death: Some(Arc::new(hook)), ..self }
    }

    /// Makes the engine a node of a cluster.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Starts the shards. A node of a cluster also waits until it has joined.
    pub fn start(mut self) -> Result<Engine, StartError> {
        if let Some(cluster) = &mut self.cluster {
            cluster.on_member = self.on_member.take();
        }
        let (cluster, on_death) = (self.cluster.clone(), self.on_shard_death.clone());
        let (store, runtime) = (self.store.clone(), self.runtime.clone().or_current());
        let setup = self.into_setup(RandomState::new().hash_one(()))?;
        Engine::start(setup, cluster, store, on_death, runtime)
    }

    fn node_setup(&mut self) -> Result<Option<NodeSetup>, StartError> {
        let Some(mut cluster) = self.cluster.take() else { return Ok(None) };
        for Registration { kind, actor, codec, .. } in &self.durable {
            cluster.schema = cluster.schema.durable(*actor, &kind.state.name, *codec);
        }
        let store = self.store.as_ref().map(|store| cluster.schema.add_store(store.identity()));
        Ok(Some(NodeSetup { store, ..cluster.node_setup(&self.config)? }))
    }

    pub(crate) fn into_setup(mut self, hash_seed: u64) -> Result<Setup, StartError> {
        self.config.shards = self.shards.unwrap_or(self.config.shards);
        self.config.validate()?;
        self.activations.sort_by_key(|kind| kind.ids);
        let all = &self.activations;
        let mut pairs =
            (0..all.len()).flat_map(|at| all[..at].iter().map(move |it| (it.ids, all[at].ids)));
        if let Some(reason) = pairs.find_map(overlap) {
            return Err(StartError::Setting { key: "activate", reason });
        } else if self.lacks_names {
            let reason = "a `DurableType::named` needs `Builder::durable_named`".into();
            return Err(StartError::Setting { key: "durable", reason });
        }
        self.durable.iter().try_for_each(Registration::check)?;
        if !self.durable.is_empty() && self.store.is_none() {
            return Err(StartError::Setting {
                key: "durable",
                reason: "it needs `Builder::store`".into(),
            });
        }
        Ok(Setup {
            engine: next_engine_id(),
            node: self.node_setup()?,
            config: self.config,
            activations: self.activations.into(),
            policy: self.policy,
            on_dead_letter: self.on_dead_letter,
            hash_seed,
            // A move of a socket costs about as much as these would.
            follow_after: 16,
            // It takes a shard a few tenths of a millisecond.
            large_state: 128 << 10,
            incidents: Arc::default(),
            report: Arc::default(),
            latest_deadline: Arc::default(),
        })
    }
}

/// `None` if it is empty.
fn range(ids: impl RangeBounds<u64>) -> Option<IdSet> {
    let first = match ids.start_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(id) => id.checked_add(1)?,
        Bound::Unbounded => 0,
    };
    let last = match ids.end_bound() {
        Bound::Included(&id) => id,
        Bound::Excluded(id) => id.checked_sub(1)?,
        Bound::Unbounded => u64::MAX,
    };
    (first <= last).then_some(IdSet::Range { first, last })
}

/// For two in their order.
fn overlap(pair: (IdSet, IdSet)) -> Option<String> {
    match pair {
        (IdSet::Range { first, last }, IdSet::Range { first: next, last: end }) => (last >= next)
            .then(|| format!("the ids {:?} and {:?} overlap", first..=last, next..=end)),
        (IdSet::Range { first, last }, IdSet::Named { .. }) => {
            (first < ActorId::NAMED.end && last >= ActorId::NAMED.start).then(|| {
                format!("the ids {:?} include those of names; use `ActorId::CHOSEN`", first..=last)
            })
        }
        (IdSet::Named { kind, .. }, IdSet::Named { kind: other, .. }) => {
            (kind == other).then(|| "two factories for names have one `Named::NAME`".into())
        }
        (IdSet::Named { .. }, IdSet::Range { .. }) => None,
    }
}
