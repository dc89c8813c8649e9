//! PostgreSQL: the shared tests, its URLs, and servers that fail.

use crate::engine::{add_to_all, start};
use crate::postgres_server::{PASSWORD, PostgresServer};
use crate::rows::*;
use rustix::process::{Pid, Signal, kill_process};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use waypost::durable::{Postgres, Store, StoreError};

/// On a server that the tests share while any of them runs.
struct Database {
    server: Arc<PostgresServer>,
    name: String,
}

impl Database {
    fn new() -> Self {
        static SHARED: Mutex<Weak<PostgresServer>> = Mutex::new(Weak::new());
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let mut shared = SHARED.lock().unwrap();
        let server = shared.upgrade().unwrap_or_else(|| Arc::new(PostgresServer::start()));
        *shared = Arc::downgrade(&server);
        let name = format!("test_{}", COUNT.fetch_add(1, Relaxed));
        server.create_database(&name);
        Self { server, name }
    }

    fn sql(&self, statements: &str) -> String {
        self.server.sql(&self.name, statements)
    }

    fn set(&self, setting: &str) {
        self.server.sql("postgres", &format!("ALTER DATABASE {} SET {setting}", self.name));
    }

    fn sessions(&self, columns: &str) -> String {
        let own = format!("datname = '{}' AND application_name = 'waypost'", self.name);
        self.sql(&format!("SELECT {columns} FROM pg_stat_activity WHERE {own}"))
    }

    /// The store's next call makes a new connection.
    fn disconnect(&self, store: &Postgres) {
        self.sessions("pg_terminate_backend(pid, 60000)");
        store.due(None, 0, 1).unwrap_err();
    }
}

impl Site for Database {
    type Store = Postgres;

    fn try_open(&self) -> Result<Postgres, StoreError> {
        Postgres::connect(self.server.url_of(&self.name))
    }
}

crate::shared_tests!(Database::new());

#[test]
fn the_fixture_of_format_1_opens() {
    let database = Database::new();
    database.sql(include_str!("../fixtures/postgres-1.sql"));
    assert_eq!(database.open().identity(), 0xfedc_ba98_7654_3210);
    check_fixture(&database.open());

    let fresh = Database::new();
    fill_fixture(&fresh.open());
    check_fixture(&fresh.open());
    let rows = "SELECT * FROM waypost_actors ORDER BY id";
    assert_eq!(fresh.sql(rows), database.sql(rows));
    assert_ne!(fresh.open().identity(), Database::new().open().identity());
}

#[test]
fn a_newer_format_and_strange_tables_are_refused_and_left_alone() {
    let database = Database::new();
    drop(database.open());
    database.sql("UPDATE waypost_store SET format = 2");
    assert_says(database.refusal(), "newer format 2");
    assert_says(database.refusal(), &format!("{}/{}", database.server.address(), database.name));
    assert_eq!(database.sql("SELECT format FROM waypost_store"), "2");
    for change in ["ALTER TABLE waypost_store DROP format", "DROP TABLE waypost_store"] {
        database.sql(change);
        assert_says(database.refusal(), "not a Waypost store");
    }
}

#[test]
fn a_reconnect_refuses_a_database_that_is_read_only_wiped_or_another() {
    let database = Database::new();
    let store = database.open();
    let failure = || store.load(&[1.into()]).unwrap_err();
    database.set("default_transaction_read_only = on");
    database.disconnect(&store);
    assert_says(failure(), "the database is read-only");
    assert_says(database.refusal(), "the database is read-only");
    database.set("default_transaction_read_only = off");
    assert_eq!(load(&store, [1])[0].owner, 1);

    database.sql("DROP TABLE waypost_store, waypost_actors");
    failure();
    assert_says(failure(), "no longer holds the store");
    assert_eq!(database.sql("SELECT to_regclass('waypost_store')"), "");
    drop(database.open());
    assert_says(failure(), "no longer holds the store");
}

#[test]
fn commits_are_synchronous_whatever_the_database_says() {
    let database = Database::new();
    drop(database.open());
    database.sql(
        "ALTER TABLE waypost_actors ADD mode text DEFAULT current_setting('synchronous_commit')",
    );
    for (id, set, used) in
        [(1, "off", "on"), (2, "local", "on"), (3, "remote_apply", "remote_apply")]
    {
        database.set(&format!("synchronous_commit = {set}"));
        load(&database.open(), [id]);
        assert_eq!(database.sql(&format!("SELECT mode FROM waypost_actors WHERE id = {id}")), used);
    }
}

#[test]
fn rows_are_locked_in_the_order_of_their_ids() {
    let database = Database::new();
    let store = database.open();
    database.sql(
        "CREATE TABLE seen (turn serial, id bigint);
         CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN INSERT INTO seen (id) VALUES (NEW.id); RETURN NEW; END';
         CREATE TRIGGER see BEFORE UPDATE ON waypost_actors FOR EACH ROW EXECUTE FUNCTION see()",
    );
    // The plan may depend on the table's size. The rows lie on the disk in falling order.
    (1..=3).rev().for_each(|id| drop(load(&store, [id])));
    for (owner, others) in [(2, 0), (3, 20_000)] {
        load(&store, 100..100 + others);
        database.sql("ANALYZE waypost_actors; TRUNCATE seen");
        load(&store, [2, 3, 1]);
        store.commit(&[3, 1, 2].map(|id| write(id, owner, 1, None))).unwrap();
        assert_eq!(database.sql("SELECT array_agg(id ORDER BY turn) FROM seen"), "{1,2,3,1,2,3}");
    }
}

#[test]
fn a_session_that_hangs_is_given_up() {
    let database = Database::new();
    database.set("statement_timeout = '2s'");
    let store = database.open();
    load(&store, [1]);
    let session = Pid::from_raw(database.sessions("pid").parse().unwrap()).unwrap();
    kill_process(session, Signal::STOP).unwrap();
    let given_up = store.commit(&[write(1, 1, 1, contents(b"first"))]);
    let next = store.commit(&[write(1, 1, 2, contents(b"second"))]);
    kill_process(session, Signal::CONT).unwrap();
    assert_says(given_up.unwrap_err(), "no answer in 7 s");
    assert_eq!(next, Ok(vec![true]));
    wait_until(|| database.sessions("count(*)") == "1");
    assert_eq!(load(&store, [1])[0].contents, contents(b"second"), "the late write is refused");
}

#[test]
fn a_listener_that_never_answers_is_given_up() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://user@{}?connect_timeout=1", listener.local_addr().unwrap());
    assert_says(Postgres::connect(url).unwrap_err(), "no answer in 6 s");
}

#[test]
fn it_works_within_a_runtime() {
    let database = Database::new();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async { assert_eq!(load(&database.open(), [1])[0].owner, 1) });
}

#[test]
fn no_text_shows_the_password() {
    let database = Database::new();
    let (url, at) = (database.server.url(), database.server.address());
    assert_eq!(format!("{:?}", database.open()), format!("Postgres({at}/{})", database.name));
    for (url, reason) in [
        (url.replace(PASSWORD, "secret"), "password authentication failed"),
        (database.server.url_of("absent"), "does not exist"),
        (format!("{url}?sslmode=require"), "TLS"),
        (format!("{url}?sslmode=prefer"), "sslmode must be"),
        (format!("{url}?colour=red"), "unknown option `colour`"),
        (format!("{url}?sslrootcert=/absent%20file"), "sslrootcert /absent file"),
        (format!("postgres://waypost:a@secret@{at}"), "%40"),
        (format!("postgres://waypost:secret?a@{at}"), "%3F"),
        (format!("postgres://{at}?password=a&secret=b"), "invalid"),
        ("postgres://waypost:secret@/postgres".into(), "no host"),
        ("password=secret".into(), "must begin with"),
    ] {
        let error = Postgres::connect(url).unwrap_err();
        assert_says(&error, reason);
        assert!(!format!("{error:?}").contains("secret"), "{error}");
    }
}

#[test]
fn tls_verifies_the_authority_and_the_name() {
    let (server, root) = PostgresServer::start_with_tls();
    let (url, root) = (server.url(), format!("sslrootcert={}", root.display()));
    for options in ["", "sslmode=require", "sslmode=verify-full&channel_binding=require"] {
        load(&Postgres::connect(format!("{url}?{root}&{options}")).unwrap(), [1]);
    }
    let refusal = |url: String| Postgres::connect(url).unwrap_err();
    assert_says(refusal(format!("{url}?sslmode=disable")), "no encryption");
    assert_says(refusal(format!("{url}?sslmode=require")), "certificate");
    let ip = server.address().ip().to_string();
    let renamed = url.replace(&ip, "localhost");
    assert_says(refusal(format!("{renamed}?hostaddr={ip}&{root}")), "not valid for name");
}

#[test]
fn an_engine_waits_out_restarts_of_the_server_and_loses_nothing() {
    let mut server = PostgresServer::start();
    let engine = start(Postgres::connect(server.url()).unwrap());
    add_to_all(&engine, 1, || ());
    add_to_all(&engine, 2, || server.restart());
    server.kill();
    let errors = || engine.stats().unwrap().counters.store_errors;
    let before = errors();
    add_to_all(&engine, 3, || {
        wait_until(|| errors() > before + 1);
        server.restart();
    });
    server.restart();
    engine.shutdown().unwrap();
    add_to_all(&start(Postgres::connect(server.url()).unwrap()), 4, || ());
}

#[test]
fn connecting_waits_out_a_restart_and_gives_up_on_a_port_that_stays_closed() {
    let mut server = PostgresServer::start();
    let url = server.url();
    server.kill();
    assert_says(Postgres::connect(format!("{url}?connect_timeout=1")).unwrap_err(), "refused");
    // It takes the first try, which shows that this has been made.
    let port = std::net::TcpListener::bind(server.address()).unwrap();
    let connecting = std::thread::spawn(move || Postgres::connect(url + "?connect_timeout=60"));
    drop((port.accept().unwrap(), port));
    server.restart();
    assert_eq!(load(&connecting.join().unwrap().unwrap(), [1])[0].owner, 1);
}

#[test]
fn a_reservation_ends_with_its_connection() {
    let database = Database::new();
    let store = database.open();
    let mut reservation = store.reserve(1).unwrap().unwrap();
    database.disconnect(&store);
    assert!(!reservation.holds() && store.reserve(2).unwrap().is_some());
}

#[test]
fn a_dump_is_a_store_that_a_role_with_few_rights_can_use() {
    let (database, restored) = (Database::new(), Database::new());
    let (server, store) = (&database.server, database.open());
    fill_fixture(&store);
    let [from, to] = [&database, &restored].map(|it| server.url_of(&it.name));
    server.run("pg_dump", &["-t", "waypost_store", "-t", "waypost_actors", "-f", "dump", &from]);
    server.run("psql", &["-f", "dump", &to]);
    restored.sql(&format!(
        "CREATE ROLE game LOGIN PASSWORD '{PASSWORD}'; GRANT SELECT ON waypost_store TO game;
         GRANT SELECT, INSERT, UPDATE ON waypost_actors TO game"
    ));
    check_fixture(&Postgres::connect(to.replace("waypost:", "game:")).unwrap());
}

#[test]
fn a_large_commit_takes_a_second_connection_if_it_can_get_one() {
    let database = Database::new();
    let store = database.open();
    load(&store, 0..3000);
    for (sequence, read_only, connections) in [(1, "on", "1"), (2, "off", "2")] {
        database.set(&format!("default_transaction_read_only = {read_only}"));
        let writes = Vec::from_iter((0..3000).map(|id| write(id, 1, sequence, contents(b"alike"))));
        assert_eq!(store.commit(&writes).unwrap(), [true; 3000]);
        wait_until(|| database.sessions("count(*)") == connections);
    }
    assert!(load(&store, 0..3000).iter().all(|row| row.contents == contents(b"alike")));
}
