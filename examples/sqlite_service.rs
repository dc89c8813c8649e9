//! An axum service in front of durable actors. A count that has been answered survives `kill -9`.
//!
//! `cargo run --example sqlite_service` restarts an engine on a temporary store. With an address, such
//! as `127.0.0.1:7000`, it serves `counters.db`: `curl -X POST 127.0.0.1:7000/counters/7`.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use waypost::cluster::Portable;
use waypost::durable::{Durable, DurableType, Sqlite};
use waypost::{Actor, Context, Engine, Handle, Handler, Message};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Count(u64);

impl Portable for Count {
    const NAME: &'static str = "count";
}

struct Counter(Durable<Count>);

impl Actor for Counter {}

struct Increment;

impl Message for Increment {
    type Reply = u64;
}

impl Handler<Increment> for Counter {
    fn handle(&mut self, _: Increment, _: &mut Context<Self>) -> u64 {
        // This returns at once, and the reply waits for the commit.
        self.0.update(|Count(count)| {
            *count += 1;
            *count
        })
    }
}

async fn increment(engine: State<Handle>, Path(id): Path<u64>) -> Result<String, StatusCode> {
    let count = engine.addr::<Counter>(id).call(Increment).await;
    count.map(|count| format!("{count}\n")).or(Err(StatusCode::SERVICE_UNAVAILABLE))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let start = |store| {
        Engine::builder().store(store).durable(.., DurableType::new(|_, it| Counter(it))).start()
    };
    if let Some(address) = std::env::args().nth(1) {
        let engine = start(Sqlite::open("counters.db")?)?;
        let listener = tokio::net::TcpListener::bind(address).await?;
        println!("listening on {}", listener.local_addr()?);
        let routes = axum::Router::new().route("/counters/{id}", axum::routing::post(increment));
        return Ok(axum::serve(listener, routes.with_state(engine.handle())).await?);
    }
    let folder = tempfile::tempdir()?;
    for run in 1..=3 {
        let engine = start(Sqlite::open(folder.path().join("counters.db"))?)?;
        assert_eq!(increment(State(engine.handle()), Path(7)).await, Ok(format!("{run}\n")));
        println!("engine {run} brought counter 7 to {run}");
    }
    Ok(())
}
