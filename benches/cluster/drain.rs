//! How long a node with many small actors takes to shut down.

use crate::nodes::Backend;
use crate::traveller::{Report, Traveller};
use std::time::Instant;

/// Requests at once, so that none waits for the directory past its deadline.
const BATCH: usize = 1000;

pub fn measure(backend: &Backend, actors: u64) -> String {
    let [one, two] = backend.start();
    let ids: Vec<_> = (0..actors).collect();
    for batch in ids.chunks(BATCH) {
        let spawn = |&mark: &u64| two.spawn(mark, move || Traveller { mark, ..Default::default() });
        for spawned in batch.iter().map(spawn).collect::<Vec<_>>() {
            spawned.wait().unwrap();
        }
    }

    let began = Instant::now();
    two.shutdown().unwrap();
    let elapsed = began.elapsed();

    assert_eq!(one.stats().unwrap().tables.actors, actors);
    for batch in ids.chunks(BATCH) {
        let ask = |&id: &u64| (id, one.addr::<Traveller>(id).call(Report));
        for (mark, report) in batch.iter().map(ask).collect::<Vec<_>>() {
            assert_eq!(report.wait(), Ok((1, mark)));
        }
    }
    let rate = actors as f64 / elapsed.as_secs_f64();
    format!("drain of {actors} actors: {elapsed:.2?}, or {rate:.0} a second")
}
