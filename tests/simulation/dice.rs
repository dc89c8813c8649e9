//! The one source of chance in a run.

use fastrand::Rng;
use std::cell::RefCell;
use std::time::Duration;

thread_local! {
    static DICE: RefCell<Rng> = const { RefCell::new(Rng::with_seed(0)) };
}

pub fn seed(seed: u64) {
    DICE.set(Rng::with_seed(seed));
}

pub fn below(bound: usize) -> usize {
    DICE.with_borrow_mut(|dice| dice.u32(..bound as u32)) as usize
}

pub fn one_in(odds: usize) -> bool {
    below(odds) == 0
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    choices[below(choices.len())]
}

/// From 0.1 ms to 20 ms, the scale of a run's deadlines.
pub fn delay() -> Duration {
    Duration::from_micros(pick(&[100, 1_000, 3_000, 8_000, 20_000]))
}
