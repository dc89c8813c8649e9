//! What a large state does to the calls that share its link and its shards.

use crate::nodes::Backend;
use crate::traveller::{Report, Traveller};
use std::time::{Duration, Instant};
use waypost::{Addr, Place};

pub fn measure(backend: &Backend, moves: usize, state_bytes: usize) -> String {
    let [one, two] = backend.start();
    two.spawn(0, Traveller::default).wait().unwrap();
    let bystander = one.addr(0);
    // The first call opens the link.
    bystander.call(Report).wait().unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    let blob = (0..state_bytes).map(|_| random.u8(..)).collect();
    let numbers = (0..state_bytes / 8).map(|_| random.u64(..)).collect();
    let states = [
        ("Bytes", Traveller { blob, ..Traveller::default() }),
        ("Vec<u64>", Traveller { numbers, ..Traveller::default() }),
    ];
    let lines = states.map(|(kind, state)| {
        let checksum = state.checksum();
        let heavy = one.spawn(1, || state).wait().unwrap();
        let (began, route) = (Instant::now(), [2, 1].into_iter().cycle().take(moves));
        let disturbed = longest_round_trip(bystander, || {
            route.for_each(|node| heavy.migrate(Place::node(node)).wait().unwrap());
        });
        let elapsed = began.elapsed();
        let quiet = longest_round_trip(bystander, || std::thread::sleep(elapsed));
        assert_eq!(heavy.call(Report).wait(), Ok((1 + moves as u32 % 2, checksum)));
        heavy.stop().wait().unwrap();
        format!(
            "{} MiB as {kind}, {moves} moves of {:.1?} each: a bystander's longest round trip is \
             {disturbed:.1?}, and {quiet:.1?} in as long a time without moves",
            state_bytes >> 20,
            elapsed / moves as u32,
        )
    });
    lines.join("\n")
}

/// Calls `bystander` again and again while `work` runs.
fn longest_round_trip(bystander: Addr<Traveller>, work: impl FnOnce() + Send) -> Duration {
    std::thread::scope(|scope| {
        let (work, mut longest) = (scope.spawn(work), Duration::ZERO);
        while !work.is_finished() {
            let sent = Instant::now();
            assert_eq!(bystander.call(Report).wait(), Ok((2, 0)));
            longest = longest.max(sent.elapsed());
        }
        longest
    })
}
