//! What a store must do.

use crate::ActorId;
use std::borrow::Cow;

/// Keeps one row for each durable actor: its owner's number, the number of that owner's last write, and
/// its [`Contents`].
///
/// An engine calls it from one thread of its own, so the methods block. After an error it calls the same
/// method again, with the same writes, until that succeeds; so an error need not say whether anything was
/// done. No id comes twice in one call.
pub trait Store: Send + Sync + 'static {
    /// The same for all who reach these rows, and different for every other store.
    fn identity(&self) -> u64;

    /// Keeps the store for `cluster` until the result is dropped or its process dies. Any number of engines
    /// may reserve it for one cluster. Gives `None`, without waiting, while it is reserved for another.
    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError>;

    /// Says for each id whether it has a row, and changes nothing.
    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError>;

    /// Takes over each row: raises its owner's number by one, and sets its sequence number to 0. A missing
    /// row is made, with owner 1 and no contents. Returns the rows in the order of `ids`, once that change
    /// is durable.
    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError>;

    /// Makes each write whose `owner` is its row's, and whose `sequence` is not below its row's. Returns
    /// whether each was made, once all those are durable. A row is never removed, or an old owner's number
    /// would come back.
    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError>;

    /// Gives the `wake_at` and the id of up to `limit` rows that wake by `until`. They are the first in
    /// some fixed order by `wake_at` and then id, behind `after` if that is given.
    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError>;
}

/// What [`Store::reserve`] gives.
pub trait Reservation: Send {
    /// False once it may have ended, as with a lost connection. The engine asks each second, and then
    /// reserves the store again.
    fn holds(&mut self) -> bool;
}

/// So that one store can serve engines one after the other.
impl<S: Store + ?Sized> Store for std::sync::Arc<S> {
    fn identity(&self) -> u64 {
        (**self).identity()
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        (**self).reserve(cluster)
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        (**self).has_rows(ids)
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        (**self).load(ids)
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        (**self).commit(writes)
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        (**self).due(after, until, limit)
    }
}

/// What [`Store::load`] finds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Row {
    /// The new owner's number.
    pub owner: u64,
    /// `None` if the actor has never been written, or has been deleted.
    pub contents: Option<Contents>,
}

/// One actor's part of a commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RowWrite {
    /// The row.
    pub id: ActorId,
    /// What its load gave.
    pub owner: u64,
    /// Rises with each write of that owner, from 1.
    pub sequence: u64,
    /// `None` deletes the actor.
    pub contents: Option<Contents>,
}

/// What is stored of an actor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Contents {
    /// The state's [`NAME`](crate::cluster::Portable::NAME).
    pub kind: Cow<'static, str>,
    /// The state's [`VERSION`](crate::cluster::Portable::VERSION).
    pub version: u32,
    /// Empty if the actor has only timers.
    pub state: Vec<u8>,
    /// Empty if it has none.
    pub timers: Vec<u8>,
    /// When its first timer is due, in microseconds since the Unix epoch.
    pub wake_at: Option<i64>,
}

/// Why a store could not be opened or used. Its text goes to the log and the health check, so it must
/// hold no password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(String);

impl StoreError {
    /// `cause` should name the store.
    pub fn new(cause: impl std::fmt::Display) -> Self {
        Self(cause.to_string())
    }
}
