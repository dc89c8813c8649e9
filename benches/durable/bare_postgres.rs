//! PostgreSQL by hand, on a private server with its default settings.

use crate::bare::{Database, Saved, Table, Verb, rows_with};
use crate::postgres_server::PostgresServer;
use std::sync::Arc;
use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, NoTls, Statement};
use waypost::durable::{Postgres, Store};

const STATEMENTS: [&str; 3] = [
    "UPDATE counters SET state = $2 WHERE id = $1",
    "UPDATE counters SET state = w.state
        FROM (SELECT unnest($1::bigint[]), unnest($2::bytea[])) AS w (id, state) WHERE counters.id = w.id",
    "INSERT INTO counters SELECT unnest($1::bigint[]), unnest($2::bytea[])
        ON CONFLICT (id) DO UPDATE SET state = excluded.state",
];

/// What the crate `postgres` is inside.
struct Blocking {
    client: Client,
    statements: [Statement; 3],
    runtime: Runtime,
}

pub fn start() -> Box<dyn Database> {
    Box::new(PostgresServer::start())
}

impl Database for PostgresServer {
    fn store(&self) -> Arc<dyn Store> {
        self.sql("postgres", "DROP TABLE IF EXISTS waypost_store, waypost_actors");
        Arc::new(Postgres::connect(self.url()).unwrap())
    }

    fn table(&self, rows: u64, connections: usize) -> Vec<Box<dyn Table>> {
        let create = "DROP TABLE IF EXISTS counters;
            CREATE TABLE counters (id bigint PRIMARY KEY, state bytea) WITH (fillfactor = 70)";
        self.sql("postgres", create);
        let connect = |_| {
            let runtime = Builder::new_current_thread().enable_all().build().unwrap();
            let (client, socket) =
                runtime.block_on(tokio_postgres::connect(&self.url(), NoTls)).unwrap();
            runtime.spawn(socket);
            // As the store does, or the planner may read the whole table for each batch.
            runtime.block_on(client.batch_execute("SET enable_seqscan = off")).unwrap();
            let statements = STATEMENTS.map(|text| runtime.block_on(client.prepare(text)).unwrap());
            Box::new(Blocking { client, statements, runtime }) as Box<dyn Table>
        };
        let mut tables: Vec<_> = (0..connections).map(connect).collect();
        tables[0].save(Verb::Upsert, &rows_with(rows, 0));
        tables
    }

    fn pools(&self) -> &'static [(usize, usize)] {
        &[(4, 4), (16, 16), (32, 32), (64, 64)]
    }
}

impl Table for Blocking {
    fn save(&mut self, verb: Verb, rows: &[Saved]) {
        let Self { client, statements: [one, update, upsert], runtime } = self;
        let changed = if let ([(id, state)], Verb::Update) = (rows, &verb) {
            runtime.block_on(client.execute(one, &[id, state]))
        } else {
            let (ids, states): (Vec<_>, Vec<_>) = rows.iter().map(|row| (row.0, &row.1)).unzip();
            let statement = if matches!(verb, Verb::Update) { update } else { upsert };
            runtime.block_on(client.execute(statement, &[&ids, &states]))
        };
        assert_eq!(changed.unwrap(), rows.len() as u64);
    }

    fn states(&mut self) -> Vec<Vec<u8>> {
        let rows = self.client.query("SELECT state FROM counters ORDER BY id", &[]);
        self.runtime.block_on(rows).unwrap().iter().map(|row| row.get(0)).collect()
    }
}
