//! A stream of one-way messages under backpressure, timed until the last has been handled.

use crate::counter::{Counter, Step, Take};
use crate::driver::{PLACES, Rig};
use criterion::{Criterion, Throughput};
use std::time::Instant;
use waypost::Addr;

async fn stream<const WORDS: usize>(counter: Addr<Counter>, count: u64) {
    for number in 0..count {
        counter.send(Step([number; WORDS])).await.unwrap();
    }
    assert_eq!(counter.call(Take).await, Ok(count));
}

/// The two ways into a shard: its inbox, and a link.
pub fn queues(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("queue");
    group.throughput(Throughput::Elements(1));

    let rig = Rig::new(1);
    let counter = rig.spawn(1, 0, Counter::default());
    group.bench_function("outside_to_shard", |b| {
        b.iter_custom(|count| {
            let start = Instant::now();
            pollster::block_on(stream::<1>(counter, count));
            start.elapsed()
        });
    });

    let rig = Rig::new(2);
    let counter = rig.spawn(1, 1, Counter::default());
    group.bench_function("shard_to_shard", |b| {
        b.iter_custom(|count| rig.time(stream::<1>(counter, count)));
    });
}

/// The largest message that travels inline, beside one that is a word too large.
pub fn send(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("send");
    group.throughput(Throughput::Elements(1));
    for (place, shard) in PLACES {
        let rig = Rig::new(shard + 1);
        let counter = rig.spawn(1, shard, Counter::default());
        group.bench_function(format!("{place}/inline_32_bytes"), |b| {
            b.iter_custom(|count| rig.time(stream::<4>(counter, count)));
        });
        group.bench_function(format!("{place}/boxed_40_bytes"), |b| {
            b.iter_custom(|count| rig.time(stream::<5>(counter, count)));
        });
    }
}
