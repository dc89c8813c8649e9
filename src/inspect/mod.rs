//! Looking into a running engine.

#[cfg(feature = "prometheus")]
mod metrics;
mod snapshot;

pub use snapshot::{ShardSnapshot, ShardState, Snapshot};

use crate::api::{off_the_shards, request};
use crate::hub::{Inquiry, Reply, find};
use crate::protocol::Awaits;
use crate::{ActorId, Error, Handle, Location, Mailbox, Pending};

impl Handle {
    /// The figures and the state of every shard, with the cluster's members. Each shard spends some
    /// microseconds on it, however many actors it has.
    ///
    /// It waits a second for a shard, and not at all for one that is blocked or dead. Such a shard
    /// appears with the figures that it gave last. It works until the [`Engine`](crate::Engine) has
    /// been dropped or has shut down.
    #[must_use]
    pub fn snapshot(&self) -> Pending<Snapshot> {
        self.inquire(Inquiry::Snapshot)
    }

    /// The 100 actors of this node with the most messages waiting, deepest first.
    ///
    /// Each shard is searched in small pieces between its turns, so an actor that moves meanwhile
    /// may be missed. Shards that are blocked or dead are left out.
    #[must_use]
    pub fn deepest_mailboxes(&self) -> Pending<Vec<Mailbox>> {
        self.inquire(Inquiry::Mailboxes)
    }

    /// Where `id` is, on any node, or [`Error::NotFound`]. It starts no actor, and does not wait for
    /// the actor's mailbox.
    #[must_use]
    pub fn locate(&self, id: impl Into<ActorId>) -> Pending<Location> {
        let id = id.into();
        request(self.engine, id.get(), Awaits::Other, move |core, caller| core.locate(id, caller))
    }

    fn inquire<T>(&self, about: fn(Reply) -> Inquiry) -> Pending<T> {
        let (pending, reply) = off_the_shards(self.engine);
        // A reply that is dropped gives `ShuttingDown`.
        if let Ok(hub) = find(self.engine)
            && let Some(monitor) = hub.monitor.get()
        {
            match monitor.len() < hub.setup.config.inbox {
                true => drop(monitor.send(about(reply))),
                false => reply(Err(Error::Overloaded("inbox"))),
            }
        }
        pending
    }
}
