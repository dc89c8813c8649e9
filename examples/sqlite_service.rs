//! An axum service in front of actors. The first request for a counter starts its actor, which loads
//! from SQLite, and saves there when it goes idle or the engine stops.
//!
//! `cargo run --example sqlite_service` checks that on a temporary database. With an address, such
//! as `127.0.0.1:7000`, it serves `counters.db` until Ctrl-C: `curl -X POST 127.0.0.1:7000/counters/7`.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension};
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::net::TcpListener;
use waypost::{Actor, Context, Engine, Handle, Handler, HookResult, Message, StopReason};

type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

#[derive(Clone)]
struct Database(Arc<Mutex<Connection>>);

impl Database {
    fn open(path: &std::path::Path) -> rusqlite::Result<Self> {
        let connection = Connection::open(path)?;
        let schema = "CREATE TABLE IF NOT EXISTS counters (id INTEGER PRIMARY KEY, count INTEGER)";
        connection.execute(schema, ())?;
        Ok(Self(Arc::new(Mutex::new(connection))))
    }

    fn load(&self, id: u32) -> rusqlite::Result<Option<i64>> {
        let query = "SELECT count FROM counters WHERE id = ?";
        self.0.lock().query_row(query, [id], |row| row.get(0)).optional()
    }

    fn save(&self, id: u32, count: i64) -> rusqlite::Result<()> {
        self.0.lock().execute("REPLACE INTO counters VALUES (?, ?)", (id, count)).map(drop)
    }
}

struct Counter {
    database: Database,
    id: u32,
    count: i64,
}

impl Actor for Counter {
    async fn started(&mut self, ctx: &mut Context<Self>) -> HookResult {
        let (database, id) = (self.database.clone(), self.id);
        // SQLite blocks, so it runs off the shard. Meanwhile this actor's messages wait.
        self.count = ctx.blocking(move || database.load(id)).await??.unwrap_or(0);
        Ok(())
    }

    async fn stopped(&mut self, _: StopReason, ctx: &mut Context<Self>) -> HookResult {
        let (database, id, count) = (self.database.clone(), self.id, self.count);
        Ok(ctx.blocking(move || database.save(id, count)).await??)
    }

    fn idle_timeout(&self) -> Option<Duration> {
        Some(Duration::from_millis(200))
    }
}

struct Increment;

impl Message for Increment {
    type Reply = i64;
}

impl Handler<Increment> for Counter {
    fn handle(&mut self, _: Increment, _: &mut Context<Self>) -> i64 {
        self.count += 1;
        self.count
    }
}

async fn increment(
    State(engine): State<Handle>,
    Path(id): Path<u32>,
) -> Result<String, StatusCode> {
    let count = engine.addr::<Counter>(u64::from(id)).call(Increment).await;
    count.map(|count| format!("{count}\n")).map_err(|error| {
        eprintln!("counter {id}: {error}");
        StatusCode::SERVICE_UNAVAILABLE
    })
}

async fn serve(
    listener: TcpListener,
    database: Database,
    until: impl Future<Output = Result<()>>,
) -> Result<()> {
    let counter = move |id: waypost::ActorId| Counter {
        database: database.clone(),
        id: id.get() as u32,
        count: 0,
    };
    let engine = Engine::builder().activate(0..=u32::MAX.into(), counter).start()?;
    let routes = axum::Router::new().route("/counters/{id}", axum::routing::post(increment));
    let result = tokio::select! {
        failed = axum::serve(listener, routes.with_state(engine.handle())) => failed.map_err(Into::into),
        result = until => result,
    };
    // This blocks until every counter is saved.
    tokio::task::spawn_blocking(|| engine.shutdown()).await??;
    result
}

#[tokio::main]
async fn main() -> Result<()> {
    if let Some(address) = std::env::args().nth(1) {
        let listener = TcpListener::bind(address).await?;
        println!("listening on {}", listener.local_addr()?);
        let interrupted = async { Ok(tokio::signal::ctrl_c().await?) };
        return serve(listener, Database::open("counters.db".as_ref())?, interrupted).await;
    }
    let directory = tempfile::tempdir()?;
    let database = Database::open(&directory.path().join("counters.db"))?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (address, observed) = (listener.local_addr()?, database.clone());
    let client = tokio::task::spawn_blocking(move || visit(address, &observed));
    serve(listener, database.clone(), async { client.await? }).await?;
    assert_eq!(database.load(7)?, Some(3));
    println!("counter 7 came back, reached 3, and was saved at shutdown");
    Ok(())
}

fn visit(address: SocketAddr, database: &Database) -> Result<()> {
    assert_eq!([post(address, 7)?, post(address, 7)?, post(address, 8)?], [1, 2, 1]);
    let start = Instant::now();
    while database.load(7)? != Some(2) {
        assert!(start.elapsed() < Duration::from_secs(10), "the idle counter was not saved");
        std::thread::sleep(Duration::from_millis(20));
    }
    println!("counter 7 went idle at 2, and was saved");
    assert_eq!(post(address, 7)?, 3);
    Ok(())
}

fn post(address: SocketAddr, id: u32) -> Result<i64> {
    let (mut stream, mut response) = (TcpStream::connect(address)?, String::new());
    write!(stream, "POST /counters/{id} HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut response)?;
    Ok(response.lines().last().unwrap_or_default().parse()?)
}
