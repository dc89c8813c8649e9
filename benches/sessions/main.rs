//! What sessions cost a server that runs in its own process: memory when they are idle, and the
//! others' latency when they misbehave. Run it with `cargo bench --bench sessions`, or add `-- memory`
//! or `-- neighbours` for one part. It needs Linux, and the second part wants two quiet cores.

mod client;
mod memory;
mod neighbours;
mod server;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::time::Duration;

fn main() -> std::io::Result<()> {
    let given = |word: &str| std::env::args().any(|argument| argument == word);
    if let Ok(shards) = std::env::var(server::SHARDS) {
        return server::serve(shards.parse().expect("a number of shards"));
    }
    // The server inherits this.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum })?;

    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = given("--bench");
    if !given("neighbours") {
        memory::run(if measuring { &[1000, 10_000] } else { &[100] })?;
    }
    if !given("memory") {
        let (rounds, millis) = if measuring { (9, 560) } else { (1, 20) };
        neighbours::run(rounds, Duration::from_millis(millis))?;
    }
    Ok(())
}
