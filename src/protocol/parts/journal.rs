//! Which of a shard's durable actors have something for the store, or may release their output. Each
//! actor's own changes and output are in its `DurableRecord`.

use crate::Tables;
use crate::protocol::data::{StoreRequest, Time};
use crate::protocol::store::Key;
use std::collections::VecDeque;

const FEW_REQUESTS: usize = 4;

#[derive(Default)]
pub struct Journal {
    /// Those with a change, and no open write.
    dirty: VecDeque<Key>,
    loads: Vec<StoreRequest>,
    committed: VecDeque<Key>,
    /// Requests that the store has not answered.
    open: usize,
    held: usize,
    /// How long the last change took until it was committed.
    last_commit: Time,
}

impl Journal {
    pub fn count(&self, tables: &mut Tables) {
        (tables.held_outputs, tables.store_requests) = (self.held as u64, self.waits() as u64);
    }

    pub fn waits(&self) -> usize {
        self.open + self.dirty.len()
    }

    #[inline]
    pub fn has_requests(&self) -> bool {
        !self.dirty.is_empty() || !self.loads.is_empty()
    }

    #[inline]
    pub fn has_committed(&self) -> bool {
        !self.committed.is_empty()
    }

    /// Whether it waits for only a few answers, from a store that has been that quick. With more, the
    /// store's thread has better use for the core.
    #[inline]
    pub fn expects_answer_within(&self, limit: Time) -> bool {
        (1..=FEW_REQUESTS).contains(&self.open) && self.last_commit <= limit
    }

    pub fn time_commit(&mut self, took: Time) {
        self.last_commit = took;
    }

    pub fn held(&self) -> usize {
        self.held
    }

    pub fn on_held(&mut self) {
        self.held += 1;
    }

    pub fn on_unheld(&mut self, count: usize) {
        self.held -= count;
    }

    pub fn on_dirty(&mut self, actor: Key) {
        self.dirty.push_back(actor);
    }

    pub fn load(&mut self, request: StoreRequest) {
        self.open += 1;
        self.loads.push(request);
    }

    /// The loads, and the writes that `write` makes for at most so many actors. One for which it makes
    /// none is listed as committed.
    pub fn take_requests(
        &mut self,
        most: usize,
        mut write: impl FnMut(Key) -> Option<StoreRequest>,
    ) -> Vec<StoreRequest> {
        let mut requests = std::mem::take(&mut self.loads);
        let (loads, count) = (requests.len(), most.min(self.dirty.len()));
        requests.reserve(count);
        for actor in self.dirty.drain(..count) {
            match write(actor) {
                Some(request) => requests.push(request),
                None => self.committed.push_back(actor),
            }
        }
        self.open += requests.len() - loads;
        requests
    }

    pub fn on_answered(&mut self) {
        self.open -= 1;
    }

    pub fn on_committed(&mut self, actor: Key) {
        self.committed.push_back(actor);
    }

    pub fn next_committed(&mut self) -> Option<Key> {
        self.committed.pop_front()
    }

    /// Every actor has been removed, with its output.
    pub fn forget_actors(&mut self) {
        (self.dirty, self.committed, self.held) = Default::default();
    }
}
