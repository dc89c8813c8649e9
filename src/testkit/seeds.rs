//! Running one test under many seeds, and saying how to repeat the one that fails.

use crate::protocol::guarded;
use std::env::{VarError, var};

const ONE: &str = "WAYPOST_SEED";
const COUNT: &str = "WAYPOST_SEEDS";

/// Runs `test` with each seed below `count`. Give the seed to [`World::seeded`](super::World::seeded).
///
/// | environment variable | effect |
/// |---|---|
/// | `WAYPOST_SEED=17` | runs only that seed, and prints each move and fault |
/// | `WAYPOST_SEEDS=100000` | takes the place of `count` |
///
/// # Panics
/// At the first seed with which `test` panics. The message names the seed.
#[track_caller]
pub fn for_seeds(count: u64, mut test: impl FnMut(u64)) {
    let count = setting(COUNT).unwrap_or(count);
    assert!(count > 0, "a test under no seeds would test nothing");
    for seed in setting(ONE).map_or(0..=count - 1, |seed| seed..=seed) {
        if let Err(cause) = guarded(|| test(seed)) {
            // The test harness names each test's thread after it.
            let thread = std::thread::current();
            let name = thread.name().filter(|&name| name != "main").unwrap_or_default();
            panic!("seed {seed} fails: {cause}\nto replay it: {ONE}={seed} cargo test {name}");
        }
    }
}

pub(super) fn is_replay(seed: u64) -> bool {
    setting(ONE) == Some(seed)
}

#[track_caller]
fn setting(name: &str) -> Option<u64> {
    match var(name).map(|text| text.parse()) {
        Ok(Ok(number)) => Some(number),
        Err(VarError::NotPresent) => None,
        _ => panic!("{name} must be a whole number"),
    }
}
