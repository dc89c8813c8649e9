//! The factories that start actors on demand.

use super::{Env, Phase, Setup};
use crate::protocol::data::{ActorName, DurableKind, IdSet, Make, State};
use crate::{ActorId, Placement};
use std::any::TypeId;
use std::sync::Arc;

/// Takes the id, and the name if the actor has one.
pub type MakeActivated = Arc<dyn Fn(ActorId, Option<&str>) -> Box<dyn State> + Send + Sync>;

/// Starts the actors with these ids when a message comes for them.
#[derive(Clone)]
pub struct Activation {
    pub ids: IdSet,
    pub actor: TypeId,
    pub make: MakeActivated,
    pub durable: Option<Arc<DurableKind>>,
    pub placement: Placement,
}

impl Activation {
    pub fn factory(&self, id: ActorId, name: Option<ActorName>) -> Make {
        let make = self.make.clone();
        Box::new(move || make(id, name.as_ref().map(ActorName::text)))
    }
}

impl Setup {
    pub fn activation(&self, id: ActorId, name: Option<&ActorName>) -> Option<&Activation> {
        self.activations.iter().find(|kind| kind.ids.covers(id, name))
    }

    pub fn may_be_durable(&self, id: ActorId) -> bool {
        self.durable_kind(id, None).is_some()
    }

    /// The id of a name does not tell its type, so it counts only if all named types are durable.
    pub fn is_durable(&self, id: ActorId) -> bool {
        let is_transient =
            |it: &Activation| matches!(it.ids, IdSet::Named { is_durable: false, .. });
        self.may_be_durable(id)
            && !(ActorId::NAMED.contains(&id.get()) && self.activations.iter().any(is_transient))
    }

    pub fn durable_kind(&self, id: ActorId, name: Option<&ActorName>) -> Option<&Arc<DurableKind>> {
        self.activation(id, name)?.durable.as_ref()
    }
}

impl Env {
    /// How to start `id` on demand, if it is of such a kind and the engine still starts actors.
    pub fn activation(&self, id: ActorId, name: Option<&ActorName>) -> Option<&Activation> {
        self.setup.activation(id, name).filter(|_| self.phase() < Phase::Settle)
    }

    /// Whether this node or another has a factory for it.
    pub fn starts_on_demand(&self, id: ActorId, name: Option<&ActorName>) -> bool {
        self.setup.activation(id, name).is_some()
            || self.other_members().any(|(_, info)| info.can_start(id, name))
    }

    /// An actor that no message could reach from another node is of no use there.
    pub fn may_spread(&self, kind: &Activation) -> bool {
        kind.placement != Placement::Local
            && self.in_cluster()
            && self.schema().receivers.contains(&kind.actor)
    }
}
