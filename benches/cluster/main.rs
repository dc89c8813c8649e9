//! What moves between nodes cost. The two nodes have one shard each, share this process, and talk
//! over loopback.
//!
//! ```text
//! cargo bench --bench cluster
//! cargo bench --bench cluster --features etcd -- http://127.0.0.1:2379
//! ```

mod bystander;
mod drain;
mod nodes;
mod stall;
mod traveller;

use nodes::Backend;

fn main() {
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (moves, heavy_moves, state_bytes, actors) =
        if measuring { (2000, 10, 10 << 20, 100_000) } else { (10, 2, 256 << 10, 300) };
    let etcd = std::env::args().find(|argument| argument.contains("://")).map(Backend::Etcd);

    for backend in [Backend::Embedded].into_iter().chain(etcd) {
        let lines = [
            stall::measure(&backend, moves),
            bystander::measure(&backend, heavy_moves, state_bytes),
            drain::measure(&backend, actors),
        ];
        if measuring {
            println!("With {backend}:\n{}\n", lines.join("\n"));
        } else {
            println!(
                "Every move with {backend} arrived. `cargo bench --bench cluster` times them."
            );
        }
    }
}
