//! How soon rebalancing levels a cluster and an engine, and what it costs meanwhile.
//!
//! ```text
//! cargo bench --bench placement
//! ```

mod join;
mod shards;

use std::time::Duration;
use waypost::Config;

fn main() {
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (rounds, actors) = if measuring { (6, 100_000) } else { (1, 600) };
    // An engine does not spin when its own shards outnumber the cores, but these three cannot know of each other.
    let spins = [Config::default().spin, Duration::ZERO];
    for spin in spins.into_iter().cycle().take(rounds) {
        println!("{}", join::measure(actors, spin));
    }
    let crowds: &[usize] = if measuring { &[4, 100, 10_000] } else { &[4] };
    crowds.iter().for_each(|&crowd| println!("{}", shards::measure(crowd)));
}
