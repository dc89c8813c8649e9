//! SQLite by hand.

use crate::bare::{Database, Saved, Table, Verb, rows_with};
use rusqlite::{Connection, TransactionBehavior::Immediate};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempDir;
use waypost::durable::{Sqlite, Store};

struct Files(TempDir);

pub fn start() -> Box<dyn Database> {
    Box::new(Files(TempDir::new().unwrap()))
}

impl Files {
    fn fresh(&self) -> PathBuf {
        self.0.path().join(fastrand::u64(..).to_string())
    }
}

impl Database for Files {
    fn store(&self) -> Arc<dyn Store> {
        Arc::new(Sqlite::open(self.fresh()).unwrap())
    }

    fn table(&self, rows: u64, connections: usize) -> Vec<Box<dyn Table>> {
        let path = self.fresh();
        let connect = |_| {
            let connection = Connection::open(&path).unwrap();
            connection.busy_timeout(Duration::from_secs(60)).unwrap();
            let setup =
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                CREATE TABLE IF NOT EXISTS counters (id INTEGER PRIMARY KEY, state BLOB)";
            connection.execute_batch(setup).unwrap();
            Box::new(connection) as Box<dyn Table>
        };
        let mut tables: Vec<_> = (0..connections).map(connect).collect();
        tables[0].save(Verb::Upsert, &rows_with(rows, 0));
        tables
    }

    fn pools(&self) -> &'static [(usize, usize)] {
        &[(1, 1), (2, 1), (8, 1), (4, 4)]
    }
}

impl Table for Connection {
    fn save(&mut self, verb: Verb, rows: &[Saved]) {
        let text = match verb {
            Verb::Update => "UPDATE counters SET state = ?2 WHERE id = ?1",
            Verb::Upsert => {
                "INSERT INTO counters VALUES (?1, ?2) ON CONFLICT DO UPDATE SET state = ?2"
            }
        };
        let write = |connection: &Connection| {
            let mut statement = connection.prepare_cached(text).unwrap();
            rows.iter().for_each(|(id, state)| assert_eq!(statement.execute((id, state)), Ok(1)));
        };
        if rows.len() == 1 {
            return write(self);
        }
        let transaction = self.transaction_with_behavior(Immediate).unwrap();
        write(&transaction);
        transaction.commit().unwrap();
    }

    fn states(&mut self) -> Vec<Vec<u8>> {
        let mut statement = self.prepare("SELECT state FROM counters ORDER BY id").unwrap();
        statement.query_map((), |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }
}
