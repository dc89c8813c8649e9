//! Actors that are reached by a name.

use super::Named;
use super::schema::wire_type;
use crate::protocol::{ActorName, PlacementRequest};
use crate::{Actor, Error, Handle, NamedAddr};

/// Keeps the names of one type apart from another's. Stores hold it, so it must never change.
pub fn kind_of<A: Named>() -> u64 {
    wire_type("named", A::NAME, "", 0)
}

impl Handle {
    /// The address of the `A` with this name, on whichever node. Nothing is looked up. Its first message
    /// starts it, through [`Builder::activate_named`](crate::Builder::activate_named) or
    /// [`durable_named`](crate::Builder::durable_named).
    ///
    /// A name has 1 to 1,024 bytes. Names are compared byte by byte, so fold their case first if players
    /// should not tell `Knights` from `knights`. Each type of actor has its own names.
    pub fn named<A: Actor + Named>(&self, name: &str) -> Result<NamedAddr<A>, Error> {
        Ok(NamedAddr::new(*self, ActorName::new(kind_of::<A>(), name)?))
    }
}

impl<'a> PlacementRequest<'a> {
    /// The actor's name, if it is a named `A`.
    pub fn name_of<A: Named>(&self) -> Option<&'a str> {
        self.name.filter(|name| name.kind() == kind_of::<A>()).map(ActorName::text)
    }
}
