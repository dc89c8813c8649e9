//! A store in one SQLite file.

mod file;
mod lock_file;

use super::{Contents, Reservation, Row, RowWrite, Store, StoreError};
use crate::ActorId;
use file::{FileMark, explain};
use lock_file::LockFile;
use parking_lot::Mutex;
use rusqlite::{Connection, TransactionBehavior::Immediate};
use std::path::{Path, PathBuf};

const TAKE_OVER: &str = "INSERT INTO waypost_actors (id, owner, sequence) VALUES (?1, 1, 0)
    ON CONFLICT (id) DO UPDATE SET owner = owner + 1, sequence = 0";
const FIND: &str = "SELECT 1 FROM waypost_actors WHERE id = ?1";
const READ: &str =
    "SELECT owner, kind, version, state, timers, wake_at FROM waypost_actors WHERE id = ?1";
const WRITE: &str = "UPDATE waypost_actors
    SET sequence = ?3, kind = ?4, version = ?5, state = ?6, timers = ?7, wake_at = ?8
    WHERE id = ?1 AND owner = ?2 AND sequence <= ?3";
/// In two parts, since SQLite would not seek to `(wake_at, id)` among many rows of one time.
const DUE: &str = "SELECT wake_at, id FROM waypost_actors
    WHERE wake_at = ?1 AND id > ?2 AND wake_at <= ?4
    UNION ALL SELECT wake_at, id FROM waypost_actors WHERE wake_at BETWEEN ?3 AND ?4
    ORDER BY 1, 2 LIMIT ?5";

/// A store in one SQLite file, which syncs each commit to the disk. The processes of one machine can
/// share it.
#[derive(derive_more::Debug)]
#[debug("Sqlite({path:?})")]
pub struct Sqlite {
    connection: Mutex<Connection>,
    path: PathBuf,
    mark: FileMark,
    identity: u64,
}

impl Sqlite {
    /// Opens the store at `path`, or makes one if the file is missing or empty. Its folder must exist.
    ///
    /// Any other file is refused and left as it is, and so is a store of a newer format.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, StoreError> {
        let given = path.as_ref();
        let open = || -> file::Outcome<Self> {
            // SQLite gives no special meaning to an absolute path, as it does to `:memory:` and `file:`.
            let path = std::path::absolute(given)?;
            let (connection, stored_identity) = file::open(&path)?;
            let mark = FileMark::of(&path)?;
            let identity = mark.mixed_with(stored_identity);
            Ok(Self { connection: Mutex::new(connection), path, mark, identity })
        };
        open().map_err(|cause| failure(given, cause))
    }

    /// Runs `work` as one transaction. A single statement is one by itself.
    fn change<T>(
        &self,
        is_one_statement: bool,
        work: impl FnOnce(&Connection) -> rusqlite::Result<T>,
    ) -> Result<T, StoreError> {
        let attempt = |connection: &mut Connection| -> file::Outcome<T> {
            let result = if is_one_statement {
                work(connection).map_err(explain)?
            } else {
                let transaction =
                    connection.transaction_with_behavior(Immediate).map_err(explain)?;
                let result = work(&transaction).map_err(explain)?;
                transaction.commit().map_err(explain)?;
                result
            };
            self.mark.check(&self.path)?;
            Ok(result)
        };
        let mut connection = self.connection.lock();
        attempt(&mut connection).map_err(|cause| {
            file::make_room(&connection);
            failure(&self.path, cause)
        })
    }
}

impl Store for Sqlite {
    fn identity(&self) -> u64 {
        self.identity
    }

    fn reserve(&self, cluster: u64) -> Result<Option<Box<dyn Reservation>>, StoreError> {
        let taken = LockFile::take(&self.path, cluster)
            .map_err(|cause| failure(&self.path, format_args!("its lock file: {cause}")))?;
        Ok(taken.map(|file| Box::new(file) as _))
    }

    fn has_rows(&self, ids: &[ActorId]) -> Result<Vec<bool>, StoreError> {
        let find = |connection: &mut Connection| -> rusqlite::Result<_> {
            let transaction = connection.transaction()?;
            let mut find = transaction.prepare_cached(FIND)?;
            ids.iter().map(|&id| find.exists([key(id)])).collect()
        };
        find(&mut self.connection.lock()).map_err(|cause| failure(&self.path, explain(cause)))
    }

    fn load(&self, ids: &[ActorId]) -> Result<Vec<Row>, StoreError> {
        self.change(false, |transaction| {
            let mut take_over = transaction.prepare_cached(TAKE_OVER)?;
            let mut read = transaction.prepare_cached(READ)?;
            let load = |&id| {
                take_over.execute([key(id)])?;
                read.query_row([key(id)], read_row)
            };
            ids.iter().map(load).collect()
        })
    }

    fn commit(&self, writes: &[RowWrite]) -> Result<Vec<bool>, StoreError> {
        self.change(writes.len() == 1, |transaction| {
            let mut statement = transaction.prepare_cached(WRITE)?;
            let write = |RowWrite { id, owner, sequence, contents }: &RowWrite| {
                let contents = contents.as_ref();
                let changed = statement.execute((
                    key(*id),
                    owner.cast_signed(),
                    sequence.cast_signed(),
                    contents.map(|it| &*it.kind),
                    contents.map(|it| it.version),
                    contents.map(|it| &it.state),
                    contents.map(|it| &it.timers),
                    contents.and_then(|it| it.wake_at),
                ))?;
                Ok(changed == 1)
            };
            writes.iter().map(write).collect()
        })
    }

    fn due(
        &self,
        after: Option<(i64, ActorId)>,
        until: i64,
        limit: usize,
    ) -> Result<Vec<(i64, ActorId)>, StoreError> {
        let (time, id) = after.map(|(time, id)| (time, key(id))).unzip();
        let later = time.map_or(Some(i64::MIN), |time| time.checked_add(1));
        let values = (time, id, later, until, i64::try_from(limit).unwrap_or(i64::MAX));
        let entry = |row: &rusqlite::Row| {
            Ok((row.get(0)?, ActorId::new(row.get::<_, i64>(1)?.cast_unsigned())))
        };
        let connection = self.connection.lock();
        let statement = connection.prepare_cached(DUE);
        let page = statement.and_then(|mut it| it.query_map(values, entry)?.collect());
        page.map_err(|cause| failure(&self.path, cause))
    }
}

fn key(id: ActorId) -> i64 {
    id.get().cast_signed()
}

/// A column of the wrong type must fail one actor, when it is decoded, and not every load in its batch.
fn read_row(row: &rusqlite::Row) -> rusqlite::Result<Row> {
    let bytes = |column| -> rusqlite::Result<Vec<u8>> {
        Ok(row.get_ref(column)?.as_bytes().unwrap_or(b"\xff").to_vec())
    };
    let contents = match row.get_ref(1)? {
        rusqlite::types::ValueRef::Null => None,
        _ => Some(Contents {
            kind: String::from_utf8_lossy(&bytes(1)?).into_owned().into(),
            version: row.get(2).unwrap_or(u32::MAX),
            state: bytes(3)?,
            timers: bytes(4)?,
            wake_at: row.get(5)?,
        }),
    };
    Ok(Row { owner: row.get::<_, i64>(0)?.cast_unsigned(), contents })
}

fn failure(path: &Path, cause: impl std::fmt::Display) -> StoreError {
    StoreError::new(format_args!("SQLite store {}: {cause}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open() -> (tempfile::TempDir, Sqlite) {
        let folder = tempfile::tempdir().unwrap();
        let store = Sqlite::open(folder.path().join("store")).unwrap();
        (folder, store)
    }

    #[test]
    fn each_commit_is_synced_and_a_scan_sorts_nothing() {
        let (_folder, store) = open();
        let connection = store.connection.lock();
        assert_eq!(connection.pragma_query_value(None, "synchronous", |it| it.get(0)), Ok(2));
        let mut explain = connection.prepare(&format!("EXPLAIN QUERY PLAN {DUE}")).unwrap();
        let steps = explain.query_map([1; 5], |row| row.get::<_, String>(3)).unwrap();
        let plan: String = steps.map(Result::unwrap).collect();
        assert!(
            plan.contains("rowid>?") && !plan.contains("SCAN") && !plan.contains("TEMP"),
            "{plan}"
        );
    }

    #[test]
    fn a_full_disk_is_named_and_the_same_commit_succeeds_once_there_is_room() {
        let (_folder, store) = open();
        let limit =
            |pages: i32| store.connection.lock().pragma_update(None, "max_page_count", pages);
        let (id, state, timers) = (ActorId::new(1), vec![7; 1 << 20], Vec::new());
        let contents =
            Some(Contents { kind: "big".into(), version: 1, state, timers, wake_at: None });
        let writes = [RowWrite { id, owner: 1, sequence: 1, contents }];
        store.load(&[id]).unwrap();
        limit(10).unwrap();
        assert!(store.commit(&writes).unwrap_err().to_string().ends_with("disk is full"));
        limit(1000).unwrap();
        assert_eq!(store.commit(&writes), Ok(vec![true]));
    }
}
