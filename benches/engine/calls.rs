//! One call at a time, there and back.

use crate::counter::{AsyncStep, Counter, Step, Take};
use crate::driver::{PLACES, Rig};
use criterion::Criterion;
use std::time::Instant;
use waypost::{Addr, Handles, Message};

async fn calls<M: Message<Reply = u64>, Via>(to: Addr<Counter>, count: u64, step: impl Fn(u64) -> M)
where
    Counter: Handles<M, Via>,
{
    for number in 0..count {
        assert_eq!(to.call(step(number)).await, Ok(number + 1));
    }
    assert_eq!(to.call::<Take, _>(Take).await, Ok(count));
}

pub fn call(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("call");
    let plain = |number| Step([number]);
    for (place, shard) in PLACES {
        let rig = Rig::new(shard + 1);
        let counter = rig.spawn(1, shard, Counter::default());
        group.bench_function(format!("{place}/plain_handler"), |b| {
            b.iter_custom(|count| rig.time(calls(counter, count, plain)));
        });
        group.bench_function(format!("{place}/async_handler"), |b| {
            b.iter_custom(|count| rig.time(calls(counter, count, AsyncStep)));
        });
    }

    let rig = Rig::new(1);
    let counter = rig.spawn(1, 0, Counter::default());
    group.bench_function("from_outside", |b| {
        b.iter_custom(|count| {
            let start = Instant::now();
            pollster::block_on(calls(counter, count, plain));
            start.elapsed()
        });
    });
}
