//! How long an idle shard may spin. One that shares its core must leave it to the others at once.

use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

/// Each shard keeps a clone, which counts it among the process's shards with the same affinity mask.
#[derive(Clone)]
pub struct Spin {
    time: Duration,
    cores: usize,
    shards: Arc<()>,
}

impl Spin {
    /// `cores` is how many of the mask a CPU quota allows.
    pub fn new(time: Duration, mask: Vec<usize>, cores: usize) -> Self {
        static BY_MASK: Mutex<BTreeMap<Vec<usize>, Weak<()>>> = Mutex::new(BTreeMap::new());
        let mut by_mask = BY_MASK.lock();
        let known = by_mask.entry(mask).or_default();
        let shards = known.upgrade().unwrap_or_default();
        *known = Arc::downgrade(&shards);
        Self { time, cores, shards }
    }

    pub fn time(&self) -> Duration {
        if Arc::strong_count(&self.shards) > self.cores { Duration::ZERO } else { self.time }
    }
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn no_shard_spins_while_those_of_all_engines_outnumber_their_cores() {
        let time = Duration::from_micros(50);
        let start = |mask: [usize; 2]| Spin::new(time, mask.into(), 2);
        let first = start([9000, 9001]);
        let (second, elsewhere) = (first.clone(), start([9002, 9003]));
        assert_eq!([&first, &second].map(Spin::time), [time; 2]);
        let third = start([9000, 9001]);
        assert_eq!([&first, &third].map(Spin::time), [Duration::ZERO; 2]);
        assert_eq!(elsewhere.time(), time);
        drop(second);
        assert_eq!([&first, &third].map(Spin::time), [time; 2]);
    }
}
