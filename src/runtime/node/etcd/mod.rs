//! The etcd back end: one thread that talks to one endpoint at a time, and to the next if it fails.

mod failure;
mod layout;
mod store;

use super::backend::{Backend, Report, Reporter};
use crate::protocol::{Asker, Request, Response};
use crate::runtime::owned_thread::{OwnedThread, spawn};
use failure::EtcdError;
use futures_util::{StreamExt, TryStreamExt, stream};
use layout::Keys;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use store::Store;
use tokio::sync::mpsc;
use tokio::time::timeout;

/// Requests that wait in one lane. More are dropped, which any asker must expect.
const MAX_QUEUED: usize = 1 << 20;
/// For one lane: enough for etcd to share its disk writes, and few enough to keep its queue short.
const MAX_IN_FLIGHT: usize = 128;
/// For all but renewals and new watches. They wait for a disk, and no lease is at stake.
const SLOW_PATIENCE: Duration = Duration::from_secs(10);
const REDIAL: Duration = Duration::from_millis(100);

/// A task of a connection ends only when the connection has failed.
type Failed = Result<Infallible, EtcdError>;
type Lane = mpsc::Receiver<(Asker, Request)>;
/// The shards' unanswered queries, by shard and number.
type OpenQueries = Arc<Mutex<BTreeMap<(usize, u64), Stage>>>;

#[derive(PartialEq)]
enum Stage {
    Queued,
    InFlight,
}

pub struct Etcd {
    /// First, so that the lanes outlive it.
    _thread: OwnedThread,
    urgent: mpsc::Sender<(Asker, Request)>,
    queries: mpsc::Sender<(Asker, Request)>,
    open: OpenQueries,
}

impl Etcd {
    /// `patience` is how long an endpoint may take over a renewal before the next is tried.
    pub fn start(
        endpoints: &[String],
        prefix: &str,
        secret: &[u8],
        patience: Duration,
        reporter: Reporter,
    ) -> io::Result<Self> {
        if endpoints.is_empty() {
            return Err(io::Error::other("the list of etcd endpoints is empty"));
        }
        let (urgent, queries) = (mpsc::channel(MAX_QUEUED), mpsc::channel(MAX_QUEUED));
        let ((stop, mut stopped), open) = (mpsc::channel(1), OpenQueries::default());
        let (endpoints, keys, secret) = (endpoints.to_vec(), Keys::new(prefix), secret.to_vec());
        let client = EtcdThread { endpoints, keys, secret, patience, reporter, open: open.clone() };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let thread = spawn("etcd", move || {
            runtime.block_on(async {
                tokio::select! {
                    () = client.run(urgent.1, queries.1) => {}
                    _ = stopped.recv() => {}
                }
            });
            // A plain drop would wait for a name lookup that hangs.
            runtime.shutdown_background();
        })?;
        let _thread = OwnedThread::new(thread, move || _ = stop.try_send(()));
        Ok(Self { urgent: urgent.0, queries: queries.0, open, _thread })
    }
}

impl Backend for Etcd {
    fn ask(&self, asker: Asker, request: Request) {
        let Asker::Shard { shard, query } = asker else {
            return drop(self.urgent.try_send((asker, request)));
        };
        // The repeat of a query that is still on its way would only make the queue longer.
        let mut open = self.open.lock();
        if !open.contains_key(&(shard, query)) && self.queries.try_send((asker, request)).is_ok() {
            open.insert((shard, query), Stage::Queued);
        }
    }
}

struct EtcdThread {
    endpoints: Vec<String>,
    keys: Keys,
    secret: Vec<u8>,
    patience: Duration,
    reporter: Reporter,
    open: OpenQueries,
}

impl EtcdThread {
    /// The client's own balancer would go on giving a dead endpoint its share of the requests.
    async fn run(&self, mut urgent: Lane, mut queries: Lane) {
        loop {
            let mut refused = true;
            for endpoint in &self.endpoints {
                let Err(failure) = self.converse(endpoint, &mut urgent, &mut queries).await;
                refused &= matches!(failure, EtcdError::Refused(_));
                self.complain(endpoint, &failure);
                // The agent keeps asking, and its requests must not pile up meanwhile.
                while urgent.try_recv().is_ok() {}
                self.give_back_queries_in_flight();
            }
            (self.reporter)(Report::Unreachable { refused });
            tokio::time::sleep(REDIAL).await;
        }
    }

    /// Left to their shards' own patience, they would stall for long after etcd is back.
    fn give_back_queries_in_flight(&self) {
        let cut_off: Vec<_> =
            self.open.lock().extract_if(.., |_, stage| *stage == Stage::InFlight).collect();
        for ((shard, query), _) in cut_off {
            (self.reporter)(Report::Answer(Asker::Shard { shard, query }, Response::Unsure));
        }
    }

    async fn converse(&self, endpoint: &str, urgent: &mut Lane, queries: &mut Lane) -> Failed {
        // Two connections, so that no renewal waits behind the shards' bytes.
        let for_agent = Store::connect(endpoint, &self.keys, &self.secret).await?;
        let for_shards = Store::connect(endpoint, &self.keys, &self.secret).await?;
        tokio::select! {
            biased;
            failed = self.serve(&for_agent, endpoint, urgent) => failed,
            failed = self.follow_members(&for_agent, endpoint) => failed,
            failed = self.serve(&for_shards, endpoint, queries) => failed,
        }
    }

    async fn serve(&self, store: &Store<'_>, endpoint: &str, lane: &mut Lane) -> Failed {
        let answer = |(asker, request)| async move {
            if let Asker::Shard { shard, query } = asker {
                self.open.lock().insert((shard, query), Stage::InFlight);
            }
            let patience =
                if matches!(request, Request::Renew(_)) { self.patience } else { SLOW_PATIENCE };
            let response =
                within(patience, store.handle(request)).await?.unwrap_or_else(|failure| {
                    self.complain(endpoint, &failure);
                    Response::Unsure
                });
            if let Asker::Shard { shard, query } = asker {
                self.open.lock().remove(&(shard, query));
            }
            (self.reporter)(Report::Answer(asker, response));
            Ok::<_, EtcdError>(())
        };
        let requests = stream::poll_fn(|context| lane.poll_recv(context));
        requests.map(Ok).try_for_each_concurrent(MAX_IN_FLIGHT, answer).await?;
        unreachable!("the lanes outlive the thread")
    }

    /// The watch is only a doorbell. Every view is read whole once the watch stands, so neither a
    /// gap in the connection nor a compacted history can hide a change.
    async fn follow_members(&self, store: &Store<'_>, endpoint: &str) -> Failed {
        let mut watch = within(self.patience, store.watch_members()).await??;
        // The first message says that the watch stands.
        while let Some(message) = watch.message().await? {
            if message.compact_revision() > 0 {
                return Err(EtcdError::WatchEnded("it fell behind a compaction".into()));
            } else if message.canceled() {
                return Err(EtcdError::WatchEnded(message.cancel_reason().into()));
            }
            match within(SLOW_PATIENCE, store.view()).await? {
                Ok(view) => (self.reporter)(Report::View(view)),
                // Another connection would read the same, and renewals must go on.
                Err(failure @ EtcdError::Record { .. }) => self.complain(endpoint, &failure),
                Err(failure) => return Err(failure),
            }
        }
        Err(EtcdError::WatchEnded("the stream was closed".into()))
    }

    fn complain(&self, endpoint: &str, failure: &EtcdError) {
        (self.reporter)(Report::Trouble(format!("etcd at {endpoint}: {failure}")));
    }
}

async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T, EtcdError> {
    timeout(patience, work).await.map_err(|_| EtcdError::Silent(patience))
}
