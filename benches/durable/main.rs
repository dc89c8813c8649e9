//! What durability costs, beside hand-written code on the same database with the same syncs.
//!
//! ```text
//! cargo bench --bench durable                                     # SQLite
//! cargo bench --bench durable --features postgres                 # both
//! cargo bench --bench durable --features postgres -- rows sqlite  # a part
//! ```

mod bare;
#[cfg(feature = "postgres")]
mod bare_postgres;
mod bare_sqlite;
mod by_hand;
mod clients;
mod counter;
mod increments;
mod latency;
#[cfg(feature = "postgres")]
#[path = "../../tests/support/loopback.rs"]
mod loopback;
#[cfg(feature = "postgres")]
#[path = "../../tests/support/postgres_server.rs"]
mod postgres_server;
mod rounds;
mod rows;

use bare::Database;
use rounds::Scale;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

type Start = fn() -> Box<dyn Database>;
type Measure = fn(&dyn Database, Scale);

const DATABASES: &[(&str, Start)] = &[
    ("sqlite", bare_sqlite::start),
    #[cfg(feature = "postgres")]
    ("postgres", bare_postgres::start),
];
const WORKS: &[(&str, Measure)] =
    &[("increments", increments::measure), ("rows", rows::measure), ("latency", latency::measure)];

/// Those that the arguments name, or else all.
fn chosen<T: Copy>(all: &[(&'static str, T)]) -> Vec<(&'static str, T)> {
    let is_named = |it: &(&str, T)| std::env::args().any(|argument| argument == it.0);
    all.iter().copied().filter(|it| is_named(it) || !all.iter().any(is_named)).collect()
}

fn main() {
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }).ok();
    for (name, start) in chosen(DATABASES) {
        let database = start();
        for (work, measure) in chosen(WORKS) {
            println!("{name}, {work}");
            measure(&*database, if measuring { Scale::FULL } else { Scale::CHECK });
        }
    }
}
