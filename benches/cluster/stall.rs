//! How long a small actor is frozen by a move, one move at a time.

use crate::nodes::Backend;
use crate::traveller::{Report, Traveller};
use waypost::Place;

pub fn measure(backend: &Backend, moves: u64) -> String {
    let [one, two] = backend.start();
    let actor = one.spawn(1, || Traveller { mark: 7, ..Traveller::default() }).wait().unwrap();
    for node in [2, 1].into_iter().cycle().take(moves as usize) {
        actor.migrate(Place::node(node)).wait().unwrap();
        assert_eq!(actor.call(Report).wait(), Ok((node, 7)));
    }
    let stalls = one.stats().unwrap().migration + two.stats().unwrap().migration;
    assert_eq!(stalls.len(), moves);
    let [p50, p99] = [0.5, 0.99].map(|quantile| stalls.value_at_quantile(quantile) / 1000);
    format!("stall of a move: p50 {p50} µs, p99 {p99} µs, over {moves} moves")
}
