//! Which cluster uses a store. Each of its engines has a shared advisory lock whose key names both, on a
//! connection of its own. The server ends that lock with the connection.

use super::destination::Destination;
use super::runtime::PrivateRuntime;
use super::session::ServerSession;
use super::tables::Fault;
use crate::durable::Reservation;

const TAKE: &str = "SELECT pg_advisory_lock_shared($1, $2) WHERE NOT EXISTS (
    SELECT FROM pg_locks WHERE locktype = 'advisory' AND objsubid = 2
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND classid::integer = $1 AND objid::integer <> $2)";

pub struct AdvisoryLock {
    session: ServerSession,
    runtime: PrivateRuntime,
}

impl AdvisoryLock {
    pub fn take(
        destination: &Destination,
        store: u64,
        cluster: u64,
    ) -> Result<Option<Self>, Fault> {
        let runtime = PrivateRuntime::new()?;
        let session = runtime.block_on(ServerSession::open(destination, Some(store)))?;
        let client = &session.statements.client;
        let take = async {
            // Or two could each look before the other has its lock.
            let turn = format!("BEGIN; SELECT pg_advisory_xact_lock({})", store.cast_signed());
            client.batch_execute(&turn).await?;
            let taken = client.execute(TAKE, &[&(store as i32), &(cluster as i32)]).await?;
            client.batch_execute("COMMIT").await?;
            Ok(taken == 1)
        };
        let is_taken = runtime.block_on(session.in_time(take))?;
        Ok(is_taken.then_some(Self { session, runtime }))
    }
}

impl Reservation for AdvisoryLock {
    fn holds(&mut self) -> bool {
        let Self { session, runtime } = &*self;
        let ask = async { Ok(session.statements.client.batch_execute("").await?) };
        runtime.block_on(session.in_time(ask)).is_ok()
    }
}
