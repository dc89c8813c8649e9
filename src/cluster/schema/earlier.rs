//! Adds the earlier layouts that a type names itself to a schema.

use super::{Named, Portable, Schema};
use crate::cluster::derived::Layouts;
use crate::{Actor, Broadcast, Handles, Message};
use std::marker::PhantomData;

pub(super) struct EarlierStates(pub Schema);
pub(super) struct EarlierMessages<A, Via>(pub Schema, pub PhantomData<(A, Via)>);
pub(super) struct EarlierBroadcasts<A, Via>(pub Schema, pub PhantomData<(A, Via)>);

impl<A: Actor + Portable> Layouts<A> for EarlierStates {
    fn and<Old: Portable + Into<A>>(self) -> Self {
        Self(self.0.state::<A, Old>())
    }
}

impl<A: Handles<M, Via> + Named, M: Message + Portable, Via> Layouts<M>
    for EarlierMessages<A, Via>
{
    fn and<Old: Portable + Into<M>>(self) -> Self {
        Self(self.0.sent_message::<A, M, Old, Via>(), PhantomData)
    }
}

impl<A: Handles<Broadcast<M>, Via> + Named, M: Portable + Sync, Via> Layouts<M>
    for EarlierBroadcasts<A, Via>
{
    fn and<Old: Portable + Into<M>>(self) -> Self {
        Self(self.0.sent_group::<A, M, Old, Via>(), PhantomData)
    }
}
