//! Describing an engine before it starts.

use super::Engine;
use crate::cluster::Cluster;
use crate::hub::next_engine_id;
use crate::protocol::{Activation, DeadLetter, DeadLetterHook, Setup, State};
use crate::{Actor, ActorId, Config, StartError};
use std::hash::{BuildHasher, RandomState};
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Describes an engine. Get one from [`Engine::builder`].
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    config: Config,
    activations: Vec<Activation>,
    on_dead_letter: Option<DeadLetterHook>,
    cluster: Option<Cluster>,
}

impl Builder {
    /// Replaces every setting, the number of shards included.
    pub fn config(self, config: Config) -> Self {
        Self { config, ..self }
    }

    /// Sets [`Config::shards`].
    pub fn shards(mut self, shards: usize) -> Self {
        self.config.shards = shards;
        self
    }

    /// Starts an actor for any of `ids` when a message comes for it and none exists: once, however
    /// many sources race. Watches and broadcasts start none.
    ///
    /// If the actor fails to start, its messages end with `StartFailed`, and so do those of the next
    /// [`retry_backoff`](Config::retry_backoff).
    pub fn activate<A: Actor>(
        mut self,
        ids: RangeInclusive<u64>,
        factory: impl Fn(ActorId) -> A + Send + Sync + 'static,
    ) -> Self {
        let make = Arc::new(move |id| Box::new(factory(id)) as Box<dyn State>);
        self.activations.push(Activation { ids, make });
        self
    }

    /// Gets every one-way message that cannot be delivered. It runs on whichever thread found that
    /// out, so it must not block.
    pub fn on_dead_letter(self, hook: impl Fn(DeadLetter) + Send + Sync + 'static) -> Self {
        Self { on_dead_letter: Some(Arc::new(hook)), ..self }
    }

    /// Makes the engine a node of a cluster.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Starts the shards. A node of a cluster also waits until it has joined.
    pub fn start(self) -> Result<Engine, StartError> {
        let cluster = self.cluster.clone();
        Engine::start(self.into_setup(RandomState::new().hash_one(()))?, cluster)
    }

    pub(crate) fn into_setup(mut self, hash_seed: u64) -> Result<Setup, StartError> {
        self.config.validate()?;
        self.activations.sort_by_key(|kind| *kind.ids.start());
        if let Some(pair) =
            self.activations.windows(2).find(|pair| pair[0].ids.end() >= pair[1].ids.start())
        {
            let reason = format!("the ids {:?} and {:?} overlap", pair[0].ids, pair[1].ids);
            return Err(StartError::Setting { key: "activate", reason });
        }
        Ok(Setup {
            engine: next_engine_id(),
            node: self.cluster.as_ref().map(Cluster::node_setup).transpose()?,
            config: self.config,
            activations: self.activations.into(),
            on_dead_letter: self.on_dead_letter,
            hash_seed,
        })
    }
}
