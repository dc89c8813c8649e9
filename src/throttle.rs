//! Keeps a repeated cause from flooding the log.

use std::time::{Duration, Instant};

/// Admits each key once in a period, and at most so many keys.
pub struct Throttle<K>(Duration, usize, Vec<(K, Instant)>);

impl<K: PartialEq> Throttle<K> {
    pub const fn new(period: Duration, max_keys: usize) -> Self {
        Self(period, max_keys, Vec::new())
    }

    pub fn admit(&mut self, key: K, now: Instant) -> bool {
        let Self(period, max_keys, seen) = self;
        seen.retain(|&(_, at)| now.duration_since(at) < *period);
        let is_due = seen.len() < *max_keys && seen.iter().all(|(other, _)| *other != key);
        seen.extend(is_due.then_some((key, now)));
        is_due
    }
}

#[test]
fn each_key_is_admitted_once_in_a_period_while_there_is_room() {
    let (mut throttle, start) = (Throttle::new(Duration::from_secs(60), 2), Instant::now());
    let mut admit = |(key, second)| throttle.admit(key, start + Duration::from_secs(second));
    let admitted = [(1, 0), (1, 30), (2, 30), (3, 30), (1, 60), (2, 60)].map(&mut admit);
    assert_eq!(admitted, [true, false, true, false, true, false]);
}
