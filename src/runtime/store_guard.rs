//! Keeps an engine's store reserved for its cluster. A lone engine is a cluster of its own.

use crate::StartError;
use crate::durable::{Reservation, Store, StoreError};
use crate::hub::Hub;
use crate::protocol::{Durability, guarded};
use crossbeam::channel::{Receiver, Sender, unbounded};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

const CHECK_GAP: Duration = Duration::from_secs(1);
/// For a server to notice that the last process has died.
const START_PATIENCE: Duration = Duration::from_secs(2);

pub struct StoreGuard {
    store: Arc<dyn Store>,
    /// Stands for the cluster of a lone engine.
    own: u64,
    /// With the cluster that it is for.
    held: Option<(u64, Box<dyn Reservation>)>,
    pub check_at: Instant,
    /// Hears of each failure, and disconnects at the first success.
    starter: Option<Sender<StartError>>,
}

/// The starting engine's end of that channel.
pub struct FirstReservation(Receiver<StartError>);

impl StoreGuard {
    pub fn new(store: Arc<dyn Store>) -> io::Result<(Self, FirstReservation)> {
        let ((starter, failures), own) = (unbounded(), getrandom::u64()?);
        let guard =
            Self { store, own, held: None, check_at: Instant::now(), starter: Some(starter) };
        Ok((guard, FirstReservation(failures)))
    }

    /// Call it before each use of the store. Gives false while the engine is starting without it.
    pub fn check(&mut self, hub: &Hub) -> Result<bool, StoreError> {
        let cluster = if hub.setup.node.is_some() { hub.cluster() } else { self.own };
        if cluster == 0 {
            return Ok(false);
        }
        let panicked = |panic| Err(StoreError::new(format_args!("the store panicked: {panic}")));
        let reserved = guarded(|| self.reserve(cluster)).unwrap_or_else(panicked);
        if reserved == Ok(true) {
            self.starter = None;
            return reserved;
        } else if let Some(starter) = &self.starter {
            let failed = |error| StartError::system("reserve the store")(io::Error::other(error));
            starter.send(reserved.map_or_else(failed, |_| StartError::StoreInUse)).ok();
            return Ok(false);
        }
        reserved?;
        (0..hub.shards.len())
            .for_each(|at| hub.run_on(at, |core| Durability(core).on_store_taken()));
        Err(StoreError::new("an engine outside this one's cluster has taken it"))
    }

    fn reserve(&mut self, cluster: u64) -> Result<bool, StoreError> {
        let is_due = self.check_at <= Instant::now();
        if is_due {
            self.check_at = Instant::now() + CHECK_GAP;
        }
        // A node that joins a new cluster has dropped all its actors.
        self.held.take_if(|(named, held)| *named != cluster || (is_due && !held.holds()));
        if self.held.is_none() {
            self.held = self.store.reserve(cluster)?.map(|held| (cluster, held));
        }
        Ok(self.held.is_some())
    }
}

impl FirstReservation {
    /// Call it once a node has joined. After a restart of the directory that no member survived, the others
    /// keep the store until they have joined too.
    pub fn wait(self, hub: &Hub) -> Result<(), StartError> {
        let lease = hub.setup.node.as_ref().map_or(Duration::ZERO, |node| 2 * node.lease);
        let deadline = Instant::now() + START_PATIENCE + lease;
        self.0.iter().find(|_| Instant::now() >= deadline).map_or(Ok(()), Err)
    }
}
