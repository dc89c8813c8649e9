//! How soon rebalancing levels a cluster and an engine, and what it costs meanwhile.
//!
//! ```text
//! cargo bench --bench placement
//! ```

mod join;
mod shards;

fn main() {
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (rounds, actors) = if measuring { (5, 100_000) } else { (1, 600) };
    (0..rounds).for_each(|_| println!("{}", join::measure(actors)));
    let crowds: &[usize] = if measuring { &[4, 100, 10_000] } else { &[4] };
    crowds.iter().for_each(|&crowd| println!("{}", shards::measure(crowd)));
}
