//! What each of the engine's operations costs, through the public API. Each benchmark checks its
//! own result. Run them with `cargo bench --bench engine`, which takes about two minutes.

mod broadcast;
mod calls;
mod counter;
mod driver;
mod framing;
mod moves;
mod sends;
mod timers;

use criterion::Criterion;
use std::time::Duration;

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_secs(1))
        .measurement_time(Duration::from_secs(4))
        .sample_size(30)
        .configure_from_args();
    framing::framing(&mut criterion);
    sends::queues(&mut criterion);
    sends::send(&mut criterion);
    calls::call(&mut criterion);
    moves::retry(&mut criterion);
    moves::migrate(&mut criterion);
    timers::timer(&mut criterion);
    broadcast::broadcast(&mut criterion);
    criterion.final_summary();
}
