//! A store's thread in a simulation. A transaction and its answers are separate steps, so that a
//! process can die between them.

use crate::durable::Store;
use crate::durable::committer::Committer;
use crate::hub::{Hub, StoreLink, StoreMessage};
use crate::protocol::Time;
use crossbeam::channel::{Receiver, unbounded};
use std::sync::Arc;

const BACKOFF_NS: Time = 10_000_000;

pub(super) struct VirtualStoreThread {
    hub: Arc<Hub>,
    committer: Committer,
    incoming: Receiver<Option<StoreMessage>>,
    has_answers: bool,
    retry_at: Time,
}

impl VirtualStoreThread {
    pub fn new(hub: &Arc<Hub>, store: Arc<dyn Store>) -> Self {
        let (queue, incoming) = unbounded();
        hub.store.get_or_init(|| StoreLink::new(queue));
        let committer = Committer::new(hub.clone(), store);
        Self { hub: hub.clone(), committer, incoming, has_answers: false, retry_at: 0 }
    }

    pub fn due(&self) -> Option<Time> {
        let asked = (!self.incoming.is_empty()).then_some(0);
        let work = asked.or(self.committer.due()).map(|due| due.max(self.retry_at));
        self.has_answers.then_some(0).or(work)
    }

    /// Returns false if nothing is due.
    pub fn step(&mut self) -> bool {
        let now = self.hub.clock.now();
        if self.due().is_none_or(|due| due > now) {
            return false;
        } else if std::mem::take(&mut self.has_answers) {
            self.committer.deliver();
            return true;
        }
        self.incoming.try_iter().flatten().for_each(|message| self.committer.submit(message));
        let failure = self.committer.step(|_| ()).err();
        (self.has_answers, self.retry_at) =
            (true, if failure.is_some() { now + BACKOFF_NS } else { 0 });
        let link = self.hub.store.get().expect("it was set with this thread");
        link.end_step(failure.map(|error| error.to_string()));
        true
    }
}
