//! A store in a PostgreSQL database.

mod destination;
mod lock;
mod runtime;
mod session;
mod statements;
mod tables;

use super::{Reservation, Row, RowWrite, Store, StoreError};
use crate::ActorId;
use destination::Destination;
use futures_util::future::try_join;
use lock::AdvisoryLock;
use parking_lot::Mutex;
use runtime::PrivateRuntime;
use session::ServerSession;
use tables::Fault;

/// A larger commit is shared between two connections, so that one works while the other waits for its
/// sync or its next statement.
const MAX_UNSHARED_WRITES: usize = 1024;

/// A store in a PostgreSQL database, for the nodes of several machines. It connects again after any
/// failure.
#[derive(derive_more::Debug)]
#[debug("Postgres({})", destination.name)]
pub struct Postgres {
    destination: Destination,
    identity: u64,
    connection: Mutex<Option<ServerSession>>,
    /// Made for the first large commit.
    second: Mutex<Option<ServerSession>>,
    runtime: PrivateRuntime,
}

impl Postgres {
    /// Connects to a URL such as `postgres://user:password@host:5432/database`, and makes the store's
    /// tables if they are missing. It blocks until then. A store of a newer format is refused.
    ///
    /// It waits out a restart of the server: for `connect_timeout` (5 s) while the port is closed, and for up
    /// to a minute while the server says that it is starting or stopping.
    ///
    /// | `sslmode` | meaning |
    /// |---|---|
    /// | none | as `disable` for a loopback address or a Unix socket without `sslrootcert`, and else as `require` |
    /// | `require`, `verify-ca`, `verify-full` | TLS, with the certificate and the host's name verified against the system's roots, or those in `sslrootcert=FILE` |
    /// | `disable` | no TLS |
    /// | `prefer`, `allow` | refused, since they let the network turn TLS off |
    pub fn connect(url: impl AsRef<str>) -> Result<Self, StoreError> {
        let destination = Destination::parse(url.as_ref())
            .map_err(|cause| StoreError::new(format_args!("PostgreSQL store's URL: {cause}")))?;
        let runtime = PrivateRuntime::new().map_err(|it| failure(&destination, it.into()))?;
        let opened = runtime.block_on(ServerSession::open_first(&destination));
        let connection = opened.map_err(|fault| failure(&destination, fault))?;
        let identity = connection.identity;
        let (connection, second) = (Mutex::new(Some(connection)), Mutex::default());
        Ok(Self { destination, identity, connection, second, runtime })
    }

    /// A connection that has failed is dropped, since a statement may still be under way on it.
    fn run<T: Send>(
        &self,
        work: impl FnOnce(&ServerSession, &PrivateRuntime) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        let mut kept = self.connection.lock();
        let reopen =
            || self.runtime.block_on(ServerSession::open(&self.destination, Some(self.identity)));
        let done = kept.take().map_or_else(reopen, Ok).and_then(|connection| {
            let result = work(&connection, &self.runtime)?;
            *kept = Some(connection);
            Ok(result)
        });
        done.map_err(|fault| {
            *self.second.lock() = None;
            // Lets the connection's task end, which closes its socket.
            self.runtime.block_on(tokio::task::yield_now());
            failure(&self.destination, fault)
        })
    }
}

impl Store for Postgres {
    fn identity(&self) -> u64 {
        self.identity
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        let taken = AdvisoryLock::take(&self.destination, self.identity, cluster);
        Ok(taken.map_err(|fault| failure(&self.destination, fault))?.map(|it| Box::new(it) as _))
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        self.run(|it, runtime| runtime.block_on(it.in_time(it.statements.has_rows(ids))))
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        self.run(|it, runtime| runtime.block_on(it.in_time(it.statements.load(ids))))
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        self.run(|first, runtime| {
            let (mut second, is_large) = (self.second.lock(), writes.len() > MAX_UNSHARED_WRITES);
            if is_large && second.is_none() {
                // A server that has no connection to spare still takes it all on the first.
                let open = ServerSession::open(&self.destination, Some(self.identity));
                *second = runtime.block_on(open).ok();
            }
            let Some(second) = second.as_ref().filter(|_| is_large) else {
                return runtime.block_on(first.commit(writes));
            };
            let (front, back) = writes.split_at(writes.len() / 2);
            let (front, back) =
                runtime.block_on(try_join(first.commit(front), second.commit(back)))?;
            Ok([front, back].concat())
        })
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        self.run(|it, runtime| runtime.block_on(it.in_time(it.statements.due(after, until, limit))))
    }
}

fn failure(destination: &Destination, fault: Fault) -> StoreError {
    // The server's details are left out, since they can quote an actor's state.
    let server = fault.downcast_ref().and_then(tokio_postgres::Error::as_db_error);
    let cause = match server {
        Some(error) => format!("{} (SQLSTATE {})", error.message(), error.code().code()),
        None => destination::with_causes(&*fault),
    };
    StoreError::new(format_args!("PostgreSQL store {}: {cause}", destination.name))
}
