//! What all shards of an engine are built from.

use super::{DeadLetter, Env, Incidents, Phase, ShutdownReport};
use crate::id::EngineId;
use crate::protocol::data::{DurableKind, GroupKey, GroupUse, Make, NodeInfo, State};
use crate::protocol::link::{TypeTable, WireType};
use crate::{ActorId, Config, Error, Result};
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

/// Starts the actors with these ids when a message comes for them.
#[derive(Clone)]
pub struct Activation {
    pub ids: RangeInclusive<u64>,
    pub make: Arc<dyn Fn(ActorId) -> Box<dyn State> + Send + Sync>,
    pub durable: Option<Arc<DurableKind>>,
}

pub type DeadLetterHook = Arc<dyn Fn(DeadLetter) + Send + Sync>;

#[derive(Clone)]
pub struct Setup {
    pub engine: EngineId,
    pub config: Config,
    pub activations: Arc<[Activation]>,
    pub on_dead_letter: Option<DeadLetterHook>,
    pub hash_seed: u64,
    /// Requests on end that must cross a core before their session follows its actor.
    pub follow_after: u32,
    /// A state of more bytes is encoded, decoded and dropped on another thread.
    pub large_state: usize,
    pub node: Option<NodeSetup>,
    pub incidents: Arc<Incidents>,
    pub report: Arc<ShutdownReport>,
    /// The latest deadline of any call that was given more than `call_timeout`.
    pub latest_deadline: Arc<AtomicU64>,
}

impl Setup {
    pub fn is_durable(&self, id: ActorId) -> bool {
        self.activations.iter().any(|kind| kind.durable.is_some() && kind.ids.contains(&id.get()))
    }
}

/// What all shards of a node are told about it.
#[derive(Clone)]
pub struct NodeSetup {
    pub node: u32,
    pub hosts_actors: bool,

    pub lease: Duration,
    pub max_transfer_bytes: usize,
    pub schema: Arc<TypeTable>,
    /// Among the types that it reads: any store at all, and its own.
    pub store: Option<[WireType; 2]>,
}

impl Env {
    #[inline(always)]
    pub fn in_cluster(&self) -> bool {
        self.setup.node.is_some()
    }

    pub fn node_setup(&self) -> &NodeSetup {
        self.setup.node.as_ref().expect("only a node of a cluster comes here")
    }

    pub fn schema(&self) -> &TypeTable {
        &self.node_setup().schema
    }

    /// `name` is that of the group's type.
    pub fn check_group(&self, group: GroupKey, name: &'static str, usage: GroupUse) -> Result {
        let is_allowed = !self.in_cluster() || self.schema().allows(group, usage);
        if is_allowed { Ok(()) } else { Err(Error::NotPortable(name)) }
    }

    pub fn activation(&self, id: ActorId) -> Option<&Activation> {
        self.setup.activations.iter().find(|kind| kind.ids.contains(&id.get()))
    }

    /// The number of a node that joined earlier, and has another store. Its actors would come back empty here.
    pub fn node_with_other_store(&self) -> Option<u32> {
        let [any, own] = self.setup.node.as_ref()?.store?;
        let differs = |it: &&NodeInfo| it.reads(any) && !it.reads(own);
        let earlier = self.other_members().filter(|&(member, _)| member < self.port.member());
        earlier.map(|(_, info)| info).find(differs).map(|info| info.node)
    }

    /// How to start `id` on demand, if it is of such a kind and the engine still starts actors.
    pub fn factory(&self, id: ActorId) -> Option<Make> {
        let make = self.activation(id)?.make.clone();
        (self.phase() < Phase::Settle).then(|| Box::new(move || make(id)) as Make)
    }

    /// The error for a message whose actor is gone.
    pub fn absence(&self, id: ActorId) -> Error {
        if self.phase() >= Phase::Settle { Error::ShuttingDown } else { Error::NotFound(id) }
    }
}
