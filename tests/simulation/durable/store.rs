//! A store that fails, loses its answers, and sometimes makes a commit long after it has reported a failure.

use super::ledger::Log;
use super::memory_store::MemoryStore;
use super::model;
use crate::dice::{below, one_in};
use std::sync::Mutex;
use waypost::ActorId;
use waypost::durable::{Reservation, Row, RowWrite, Store, StoreError};

/// A safeguard that is taken out, to show that the checks notice.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    None,
    AnswersEarly,
    HasNoFence,
}

pub struct FaultyStore {
    pub rows: MemoryStore,
    /// One call in so many fails, or none.
    pub odds: Mutex<usize>,
    flaw: Flaw,
    late: Mutex<Vec<Vec<RowWrite>>>,
}

impl FaultyStore {
    pub fn new(odds: usize, flaw: Flaw) -> Self {
        Self { rows: MemoryStore::default(), odds: odds.into(), flaw, late: Mutex::default() }
    }

    fn apply(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        let mut writes = writes.to_vec();
        for write in writes.iter_mut().filter(|_| self.flaw == Flaw::HasNoFence) {
            let row = &self.rows.inside().rows[&write.id];
            (write.owner, write.sequence) = (row.owner, row.sequence);
        }
        let made = self.rows.commit(&writes)?;
        for (write, _) in writes.into_iter().zip(&made).filter(|(_, is_made)| **is_made) {
            let state = write.contents.map(|it| it.state).filter(|state| !state.is_empty());
            let log =
                state.map(|it| cbor4ii::serde::from_slice::<Log>(&it[1..]).expect("it is CBOR"));
            model::with(|model| model.commit(write.id.get(), log.unwrap_or_default().stamps));
        }
        Ok(made)
    }

    /// Fails before `call`, or after it.
    fn shaky<T>(&self, call: impl FnOnce() -> Result<T, StoreError>) -> Result<T, StoreError> {
        let (odds, late) =
            (*self.odds.lock().unwrap(), self.late.lock().unwrap().pop_if(|_| one_in(3)));
        late.map(|writes| self.apply(&writes));
        let fails =
            || (odds > 0 && one_in(odds)).then(|| StoreError::new("a fault")).map_or(Ok(()), Err);
        fails().and_then(|()| call()).and_then(|answer| fails().map(|()| answer))
    }
}

impl Store for FaultyStore {
    fn identity(&self) -> u64 {
        1
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        self.rows.reserve(cluster)
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        self.shaky(|| self.rows.has_rows(ids))
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        self.shaky(|| self.rows.load(ids))
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        if self.flaw == Flaw::AnswersEarly && below(4) == 0 {
            self.late.lock().unwrap().push(writes.to_vec());
            return Ok(vec![true; writes.len()]);
        }
        self.shaky(|| self.apply(writes))
            .inspect_err(|_| self.late.lock().unwrap().push(writes.to_vec()))
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        self.shaky(|| self.rows.due(after, until, limit))
    }
}
