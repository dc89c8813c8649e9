//! One connection to the server: its settings, and how long it may take.

use super::destination::Destination;
use super::statements::Statements;
use super::tables::{self, Fault};
use crate::durable::RowWrite;
use std::error::Error;
use std::io::{self, ErrorKind::*};
use std::time::{Duration, Instant};
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_postgres::error::SqlState;

/// Beyond the time that the server may take by its own limits.
const GRACE: Duration = Duration::from_secs(5);
/// How long a first connection waits for a server that says it is starting or stopping.
const MAX_RESTART: Duration = Duration::from_secs(60);
const RETRY_GAP: Duration = Duration::from_millis(100);
/// Larger arrays fall out of the server's cache, and it takes fresh pages for them.
const MAX_PIECE: usize = 1024;

/// The planner is left only plans that lock rows in the order of their ids. A limit that the server or the
/// URL sets is kept. The limits on TCP end the session of a node that has vanished, and so free its locks.
const SETTINGS: &str = "
SET default_transaction_isolation = 'read committed';
SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off;
SET enable_mergejoin = off; SET jit = off;
SELECT set_config('synchronous_commit', CASE current_setting('synchronous_commit')
    WHEN 'remote_apply' THEN 'remote_apply' ELSE 'on' END, false);
SELECT set_config(name, value, false) FROM pg_settings JOIN (VALUES
    ('statement_timeout', '30s'), ('idle_in_transaction_session_timeout', '15s'),
    ('tcp_user_timeout', '15s'), ('tcp_keepalives_idle', '5'), ('tcp_keepalives_interval', '5')
) AS wanted (name, value) USING (name) WHERE reset_val = '0'";

const FACTS: &str = "SELECT current_setting('transaction_read_only')::bool,
    current_setting('fsync')::bool, setting::bigint FROM pg_settings WHERE name = 'statement_timeout'";

pub struct ServerSession {
    pub statements: Statements,
    pub identity: u64,
    patience: Duration,
    _socket: SocketTask,
}

/// Left alone, the task would wait for the answers of a server that hangs.
struct SocketTask(JoinHandle<Result<(), tokio_postgres::Error>>);

impl Drop for SocketTask {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl ServerSession {
    /// Waits out a restart of the server. Later connections leave that to the engine, which reports it.
    pub async fn open_first(destination: &Destination) -> Result<Self, Fault> {
        let while_closed = destination.config.get_connect_timeout().copied().unwrap_or_default();
        let (began, mut heard_at) = (Instant::now(), Instant::now());
        loop {
            match Self::open(destination, None).await {
                Err(fault) if is_restarting(&fault) && began.elapsed() < MAX_RESTART => {
                    heard_at = Instant::now();
                }
                Err(fault) if is_closed(&fault) && heard_at.elapsed() < while_closed => {}
                opened => return opened,
            }
            sleep(RETRY_GAP).await;
        }
    }

    /// `known` is the identity that an earlier connection found.
    pub async fn open(destination: &Destination, known: Option<u64>) -> Result<Self, Fault> {
        let config = &destination.config;
        let hosts = config.get_hosts().len().max(config.get_hostaddrs().len()) as u32;
        // The client's own limit covers only TCP's handshake.
        let each = config.get_connect_timeout().copied().unwrap_or_default();
        within(each.saturating_mul(hosts).saturating_add(GRACE), Self::set_up(destination, known))
            .await
    }

    async fn set_up(destination: &Destination, known: Option<u64>) -> Result<Self, Fault> {
        let (mut client, socket) = destination.config.connect(destination.tls.clone()).await?;
        let _socket = SocketTask(tokio::spawn(socket));
        client.batch_execute(SETTINGS).await?;
        let facts = client.query_one(FACTS, &[]).await?;
        if facts.try_get(0)? {
            return Err("the database is read-only".into());
        }
        if known.is_none() && !facts.try_get::<_, bool>(1)? {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut can undo commits");
        }
        let patience = Duration::from_millis(facts.try_get::<_, i64>(2)?.unsigned_abs()) + GRACE;
        let identity = match (tables::identity(&client).await?, known) {
            (None, None) => tables::create(&mut client).await?,
            (Some(found), _) if known.is_none_or(|known| known == found) => found,
            _ => return Err("the database no longer holds the store that was opened".into()),
        };
        Ok(Self { statements: Statements::prepare(client).await?, identity, patience, _socket })
    }

    /// Each piece is a transaction. The trait asks that only of each row.
    pub async fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, Fault> {
        let mut made = Vec::with_capacity(writes.len());
        for piece in writes.chunks(MAX_PIECE) {
            made.extend(self.in_time(self.statements.commit(piece)).await?);
        }
        Ok(made)
    }

    /// A server that hangs enforces no limit, and its kernel still answers TCP.
    pub async fn in_time<T>(
        &self,
        work: impl Future<Output = Result<T, Fault>>,
    ) -> Result<T, Fault> {
        within(self.patience, work).await
    }
}

fn is_restarting(fault: &Fault) -> bool {
    let codes = [SqlState::CANNOT_CONNECT_NOW, SqlState::ADMIN_SHUTDOWN, SqlState::CRASH_SHUTDOWN];
    fault.downcast_ref().and_then(tokio_postgres::Error::code).is_some_and(|it| codes.contains(it))
}

fn is_closed(fault: &Fault) -> bool {
    fault.downcast_ref::<tokio_postgres::Error>().is_some_and(|error| {
        let kind = error.source().and_then(|it| it.downcast_ref()).map(io::Error::kind);
        // A Unix socket's file goes with its server.
        let kinds = [ConnectionRefused, ConnectionReset, BrokenPipe, UnexpectedEof, NotFound];
        error.is_closed() || kind.is_some_and(|kind| kinds.contains(&kind))
    })
}

async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    let late = |_| format!("the server gave no answer in {} s", limit.as_secs());
    timeout(limit, work).await.map_err(late)?
}
