//! The etcd back end: one thread that talks to one endpoint at a time, and to the next if it fails.

mod entries;
mod failure;
mod janitor;
mod layout;
mod members;
mod restore;
mod settings;
mod store;

pub use settings::EtcdSettings;

use super::backend::{Backend, Report, Reporter};
use crate::protocol::{Asker, Request, Response};
use crate::runtime::owned_thread::{OwnedThread, spawn};
use etcd_client::{ConnectOptions, WatchStream};
use failure::EtcdError;
use futures_util::{StreamExt, TryStreamExt, stream};

use parking_lot::Mutex;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use store::{MAX_BATCH, Memory, Store};
use tokio::sync::mpsc;
use tokio::time::timeout;

/// Requests that wait in one lane. More are dropped, which any asker must expect.
const MAX_QUEUED: usize = 1 << 20;
/// Batches in flight. With few, each finds many requests waiting.
const MAX_BATCHES: usize = 4;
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
    pub fn start(settings: EtcdSettings, reporter: Reporter) -> io::Result<Self> {
        let (urgent, queries) = (mpsc::channel(MAX_QUEUED), mpsc::channel(MAX_QUEUED));
        let ((stop, mut stopped), open) = (mpsc::channel(1), OpenQueries::default());
        let client =
            EtcdThread { settings, memory: RefCell::default(), reporter, open: open.clone() };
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
    settings: EtcdSettings,
    memory: RefCell<Memory>,
    reporter: Reporter,
    open: OpenQueries,
}

impl EtcdThread {
    /// The client's own balancer would go on giving a dead endpoint its share of the requests.
    async fn run(&self, mut urgent: Lane, mut queries: Lane) {
        loop {
            let mut refused = true;
            for (endpoint, options) in &self.settings.endpoints {
                let Err(failure) =
                    self.converse(endpoint, options, &mut urgent, &mut queries).await;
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

    async fn converse(
        &self,
        endpoint: &str,
        options: &ConnectOptions,
        urgent: &mut Lane,
        queries: &mut Lane,
    ) -> Failed {
        let connect = || {
            within(SLOW_PATIENCE, Store::connect(endpoint, options, &self.settings, &self.memory))
        };
        // Two connections, so that no renewal waits behind the shards' bytes.
        let (for_agent, for_shards) = (connect().await??, connect().await??);
        let watch = within(self.settings.patience, for_agent.watch_members()).await??;
        match within(SLOW_PATIENCE, for_agent.check_for_restore()).await? {
            Err(failure @ EtcdError::Record { .. }) => self.complain(endpoint, &failure),
            checked => checked?,
        }
        tokio::select! {
            biased;
            failed = self.follow_members(&for_agent, endpoint, watch) => failed,
            failed = self.serve_agent(&for_agent, endpoint, urgent) => failed,
            failed = self.serve_shards(&for_shards, endpoint, queries) => failed,
            never = for_shards.tidy() => never,
        }
    }

    async fn serve_agent(&self, store: &Store<'_>, endpoint: &str, lane: &mut Lane) -> Failed {
        let serve = |(asker, request)| async move {
            let patience = if matches!(request, Request::Renew(_)) {
                self.settings.patience
            } else {
                SLOW_PATIENCE
            };
            within(patience, store.handle(request))
                .await
                .map(|result| self.answer(endpoint, asker, result))
        };
        let requests = stream::poll_fn(|context| lane.poll_recv(context));
        requests.map(Ok).try_for_each_concurrent(MAX_BATCH, serve).await?;
        unreachable!("the lanes outlive the thread")
    }

    async fn serve_shards(&self, store: &Store<'_>, endpoint: &str, lane: &mut Lane) -> Failed {
        let batches = stream::poll_fn(|context| lane.poll_recv(context)).ready_chunks(MAX_BATCH);
        let serve =
            |batch| async { within(SLOW_PATIENCE, self.serve_batch(store, endpoint, batch)).await };
        batches.map(Ok).try_for_each_concurrent(MAX_BATCHES, serve).await?;
        unreachable!("the lanes outlive the thread")
    }

    async fn serve_batch(&self, store: &Store<'_>, endpoint: &str, batch: Vec<(Asker, Request)>) {
        self.open.lock().extend(
            batch.iter().filter_map(|&(asker, _)| Some((query_of(asker)?, Stage::InFlight))),
        );
        let mut by_ticket = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
        for (asker, request) in batch {
            let (ticket, operation) = match request {
                Request::Read(ticket, resource) => (ticket, (resource, None)),
                Request::Swap { ticket, resource, expect, owner } => {
                    (ticket, (resource, Some((expect, owner))))
                }
                Request::Present { ticket, shard, entries, last } => {
                    self.answer(
                        endpoint,
                        asker,
                        store.present(ticket, shard, &entries, last).await,
                    );
                    continue;
                }
                _ => continue,
            };
            by_ticket.entry(ticket).or_default().extend([(asker, operation)]);
        }
        for (ticket, (askers, operations)) in by_ticket {
            let results = store.apply(ticket, &operations).await.unwrap_or_else(|failure| {
                self.complain(endpoint, &failure);
                askers.iter().map(|_| Ok(Response::Unsure)).collect()
            });
            askers
                .into_iter()
                .zip(results)
                .for_each(|(asker, result)| self.answer(endpoint, asker, result));
        }
    }

    fn answer(&self, endpoint: &str, asker: Asker, result: Result<Response, EtcdError>) {
        let response = result.inspect_err(|failure| self.complain(endpoint, failure));
        query_of(asker).map(|query| self.open.lock().remove(&query));
        (self.reporter)(Report::Answer(asker, response.unwrap_or(Response::Unsure)));
    }

    /// The watch is only a signal. Every view is read whole once the watch stands, so neither a
    /// gap in the connection nor a compacted history can hide a change.
    async fn follow_members(
        &self,
        store: &Store<'_>,
        endpoint: &str,
        mut watch: WatchStream,
    ) -> Failed {
        // The first message says that the watch stands.
        while let Some(message) = watch.message().await? {
            if message.compact_revision() > 0 {
                return Err(EtcdError::WatchEnded("it fell behind a compaction".into()));
            } else if message.canceled() {
                return Err(EtcdError::WatchEnded(message.cancel_reason().into()));
            }
            match within(SLOW_PATIENCE, store.read_roll()).await? {
                Ok(roll) => {
                    self.memory.borrow_mut().on_view(&roll.view);
                    (self.reporter)(Report::View(roll.view))
                }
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

fn query_of(asker: Asker) -> Option<(usize, u64)> {
    if let Asker::Shard { shard, query } = asker { Some((shard, query)) } else { None }
}

async fn within<T>(patience: Duration, work: impl Future<Output = T>) -> Result<T, EtcdError> {
    timeout(patience, work).await.map_err(|_| EtcdError::Silent(patience))
}
