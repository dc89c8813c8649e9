//! An error needs a cause.

use super::{Kind, Model, Source, Stamp};
use waypost::Error;

impl Model {
    /// A drain with an heir moves every actor, but for those of a node that cannot encode them.
    pub(super) fn drain_may_stop_actors(&self) -> bool {
        self.nodes
            .iter()
            .any(|node| node.leaving && (node.is_old || self.stranded || self.bereaved))
    }

    pub(super) fn check_cause(&self, stamp: Stamp, error: &Error) {
        let request = self.notes[&stamp].request;
        let origin = self.node(request.origin);
        let places = matches!(request.kind, Kind::Move | Kind::Spawn);
        let troubled = match error {
            Error::OutcomeUnknown => {
                self.bereaved
                    || self.has_restarted
                    || origin.leaving
                    || self.drain_may_stop_actors()
            }
            Error::Unavailable(_) => {
                self.bereaved || self.stranded || origin.leaving || origin.was_cut_off
            }
            Error::ShuttingDown => origin.leaving || self.drain_may_stop_actors(),
            _ => false,
        };
        let justified = match error {
            Error::NotFound(id) => {
                // An actor's order to itself does not go to the id's next actor.
                let own = matches!(request.source, Source::Actor(life) if self.lives[life as usize].id == id.get());
                let starts_on_demand = id.get() < self.activated && !(own && places);
                id.get() == request.target
                    && !starts_on_demand
                    && !self.surely_lived_since(id.get(), stamp)
            }
            // In place of `NotFound`, from a node that is merely in doubt.
            Error::Unavailable("this node has no lease" | "")
                if !self.healed && !self.surely_lived_since(request.target, stamp) =>
            {
                true
            }
            Error::Unavailable("no other node takes actors")
                if self.heir_may_be_unknown && !self.healed =>
            {
                true
            }
            Error::AlreadyExists(_) => request.kind == Kind::Spawn,
            Error::MoveFailed(_) => places,
            Error::NotPortable(_) => {
                !request.portable || (places && (self.sends_unportable || self.has_refuser))
            }
            Error::UnknownType { .. } => places && self.has_refuser,
            Error::Overloaded("max_actors") => self.has_refuser,
            Error::HandlerFailed(cause) if cause.contains("Responder") => {
                self.drops_responders || self.bereaved || self.drain_may_stop_actors()
            }
            Error::HandlerFailed(_) => self.notes[&stamp].panicked,
            // A client cannot tell this from a full node.
            Error::Unavailable("") if self.has_refuser => true,
            Error::CallCycle(_) => request.kind == Kind::Awaited,
            _ => troubled && !self.healed,
        };
        ensure!(justified, "#{stamp}, {request:?}, has no cause to fail with {error:?}");
    }
}
