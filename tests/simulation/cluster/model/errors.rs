//! An error needs a cause.

use super::{Kind, Model, Stamp};
use waypost::Error;

impl Model {
    /// A drain with an heir moves every actor, unless one of them cannot cross.
    pub(super) fn drain_may_stop_actors(&self) -> bool {
        self.nodes.iter().any(|node| node.leaving)
            && (self.stranded || self.bereaved || self.sends_unportable)
    }

    pub(super) fn check_cause(&self, stamp: Stamp, error: &Error) {
        let request = self.notes[&stamp].request;
        let origin = self.node(request.origin);
        let places = matches!(request.kind, Kind::Move | Kind::Spawn);
        let troubled = match error {
            Error::OutcomeUnknown => {
                self.bereaved || origin.leaving || self.drain_may_stop_actors()
            }
            Error::Unavailable(_) => self.bereaved || self.stranded || origin.leaving,
            Error::ShuttingDown => origin.leaving || self.drain_may_stop_actors(),
            _ => false,
        };
        let justified = match error {
            Error::NotFound(id) => {
                let starts_on_demand = id.get() < self.activated;
                id.get() == request.target
                    && !starts_on_demand
                    && !self.surely_lived_since(id.get(), stamp)
            }
            Error::AlreadyExists(_) => request.kind == Kind::Spawn,
            Error::MoveFailed(_) => places,
            Error::NotPortable(_) => !request.portable || (places && self.sends_unportable),
            Error::CallCycle(_) => request.kind == Kind::Awaited,
            _ => troubled && !self.healed,
        };
        ensure!(justified, "#{stamp}, {request:?}, has no cause to fail with {error:?}");
    }
}
