//! A store in memory.

use crate::ActorId;
use crate::durable::{Contents, Reservation, Row, RowWrite, Store, StoreError};
use parking_lot::{Mutex, MutexGuard};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Weak};

/// A [`Store`] in memory. Its clones share their rows, so give each node one, and the rows outlive any
/// node. It also serves a real engine.
#[derive(Clone, derive_more::Debug)]
#[debug("MemoryStore {{ .. }}")]
pub struct MemoryStore {
    identity: u64,
    table: Arc<Mutex<MemoryTable>>,
}

#[derive(Default)]
struct MemoryTable {
    rows: BTreeMap<ActorId, MemoryRow>,
    wakes: BTreeSet<(i64, ActorId)>,
    is_away: bool,
    /// The cluster that it is reserved for.
    user: Weak<u64>,
}

struct MemoryReservation(#[allow(dead_code, reason = "only counted")] Arc<u64>);

impl Reservation for MemoryReservation {
    fn holds(&mut self) -> bool {
        true
    }
}

#[derive(Default)]
struct MemoryRow {
    owner: u64,
    sequence: u64,
    contents: Option<Contents>,
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl MemoryStore {
    /// A store with no rows.
    pub fn new() -> Self {
        // All are as long when encoded, so a replay does not depend on the stores made before it.
        static NEXT: AtomicU64 = AtomicU64::new(1 << 63);
        Self { identity: NEXT.fetch_add(1, Relaxed), table: Arc::default() }
    }

    /// While it is away, every load and commit fails.
    pub fn set_away(&self, is_away: bool) {
        self.table.lock().is_away = is_away;
    }

    /// What has been committed for an actor, if anything.
    pub fn contents(&self, id: impl Into<ActorId>) -> Option<Contents> {
        self.table.lock().rows.get(&id.into())?.contents.clone()
    }

    fn reach(&self) -> Result<MutexGuard<'_, MemoryTable>, StoreError> {
        let table = Some(self.table.lock()).filter(|table| !table.is_away);
        table.ok_or_else(|| StoreError::new("the store in memory is away"))
    }
}

impl MemoryTable {
    fn write(&mut self, write: &RowWrite) -> bool {
        let accepts =
            |row: &&mut MemoryRow| write.owner == row.owner && write.sequence >= row.sequence;
        let Some(row) = self.rows.get_mut(&write.id).filter(accepts) else { return false };
        let wake = |contents: &Option<Contents>| Some((contents.as_ref()?.wake_at?, write.id));
        if let Some(earlier) = wake(&row.contents) {
            self.wakes.remove(&earlier);
        }
        self.wakes.extend(wake(&write.contents));
        (row.sequence, row.contents) = (write.sequence, write.contents.clone());
        true
    }
}

impl Store for MemoryStore {
    fn identity(&self) -> u64 {
        self.identity
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        let mut table = self.reach()?;
        let user = table.user.upgrade().unwrap_or_else(|| Arc::new(cluster));
        table.user = Arc::downgrade(&user);
        Ok((*user == cluster).then(|| Box::new(MemoryReservation(user)) as _))
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        let table = self.reach()?;
        Ok(ids.iter().map(|id| table.rows.contains_key(id)).collect())
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        let mut table = self.reach()?;
        let load = |&id| {
            let row = table.rows.entry(id).or_default();
            (row.owner, row.sequence) = (row.owner + 1, 0);
            Row { owner: row.owner, contents: row.contents.clone() }
        };
        Ok(ids.iter().map(load).collect())
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        let mut table = self.reach()?;
        Ok(writes.iter().map(|write| table.write(write)).collect())
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        let (table, start) = (self.reach()?, after.map_or(Bound::Unbounded, Bound::Excluded));
        let later = table.wakes.range((start, Bound::Unbounded));
        Ok(later.take_while(|wake| wake.0 <= until).take(limit).copied().collect())
    }
}
