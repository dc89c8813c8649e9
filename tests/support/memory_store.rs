//! A store in memory, which a test can take away, spoil and look into.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, Weak};
use waypost::ActorId;
use waypost::durable::{Contents, Reservation, Row, RowWrite, Store, StoreError};

#[derive(Clone, Default)]
pub struct MemoryStore(Arc<Mutex<Stored>>);

#[derive(Default)]
pub struct Stored {
    pub identity: u64,
    pub rows: BTreeMap<ActorId, StoredRow>,
    pub is_away: bool,
    /// The cluster that it is reserved for.
    pub user: Weak<u64>,
    /// So many of the next commits are made, and then reported as failed.
    pub answers_to_lose: usize,
    /// The rows in each commit, and in each load.
    pub commits: Vec<usize>,
    pub loads: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct StoredRow {
    pub owner: u64,
    pub sequence: u64,
    pub contents: Option<Contents>,
}

struct Share(MemoryStore, Arc<u64>);

impl Reservation for Share {
    fn holds(&mut self) -> bool {
        self.0.inside().user.ptr_eq(&Arc::downgrade(&self.1))
    }
}

impl MemoryStore {
    pub fn inside(&self) -> MutexGuard<'_, Stored> {
        self.0.lock().unwrap()
    }

    pub fn contents(&self, id: u64) -> Option<Contents> {
        self.inside().rows.get(&id.into())?.contents.clone()
    }

    fn reach(&self) -> Result<MutexGuard<'_, Stored>, StoreError> {
        Some(self.inside()).filter(|it| !it.is_away).ok_or(StoreError::new("the disk is full"))
    }
}

impl Store for MemoryStore {
    fn identity(&self) -> u64 {
        self.inside().identity
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        let mut stored = self.reach()?;
        let user = stored.user.upgrade().unwrap_or_else(|| Arc::new(cluster));
        stored.user = Arc::downgrade(&user);
        Ok((*user == cluster).then(|| Box::new(Share(self.clone(), user)) as _))
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        let stored = self.reach()?;
        Ok(ids.iter().map(|id| stored.rows.contains_key(id)).collect())
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        let mut stored = self.reach()?;
        stored.loads.push(ids.len());
        let load = |&id| {
            let row = stored.rows.entry(id).or_default();
            (row.owner, row.sequence) = (row.owner + 1, 0);
            Row { owner: row.owner, contents: row.contents.clone() }
        };
        Ok(ids.iter().map(load).collect())
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        let mut stored = self.reach()?;
        stored.commits.push(writes.len());
        let write = |write: &RowWrite| {
            let row = stored.rows.get_mut(&write.id).expect("it has been loaded");
            let is_made = write.owner == row.owner && write.sequence >= row.sequence;
            if is_made {
                (row.sequence, row.contents) = (write.sequence, write.contents.clone());
            }
            is_made
        };
        let made = writes.iter().map(write).collect();
        let Some(left) = stored.answers_to_lose.checked_sub(1) else { return Ok(made) };
        stored.answers_to_lose = left;
        Err(StoreError::new("the connection was lost"))
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        let stored = self.reach()?;
        let all =
            stored.rows.iter().filter_map(|(&id, row)| Some((row.contents.as_ref()?.wake_at?, id)));
        let mut due: Vec<_> = all.filter(|&it| it.0 <= until && Some(it) > after).collect();
        due.sort_unstable();
        due.truncate(limit);
        Ok(due)
    }
}
