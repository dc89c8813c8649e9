//! Placing threads. Cores are counted among those that the process was started with.

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use std::ops::Range;
use std::sync::LazyLock;

static ALLOWED: LazyLock<Vec<usize>> = LazyLock::new(|| {
    let mask = sched_getaffinity(None).expect("a thread may read its own mask");
    let quota = std::thread::available_parallelism().map_or(1, usize::from);
    (0..CpuSet::MAX_CPU).filter(|&core| mask.is_set(core)).take(quota).collect()
});

pub fn count() -> usize {
    ALLOWED.len()
}

/// Holds this thread, and the threads and processes that it starts from now on, to `cores`.
pub fn confine(cores: Range<usize>) {
    let mut mask = CpuSet::new();
    ALLOWED[cores].iter().for_each(|&core| mask.set(core));
    sched_setaffinity(None, &mask).expect("these cores are allowed");
}

pub fn pin(core: usize) {
    confine(core..core + 1);
}

/// Whether a client and two servers can each have a core.
pub fn three() -> bool {
    count() >= 3
}
