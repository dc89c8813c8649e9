//! A move between shards, and the first call after one.

use crate::counter::{Counter, Step, Take};
use crate::driver::Rig;
use criterion::Criterion;
use std::time::{Duration, Instant};
use waypost::{Actor, Context, DeferredHandler, Message, Place, Responder};

/// A call to a stale address: bounce, fence, lookup, replay and reply. The target has just left or
/// just joined the caller's shard, by turns.
pub fn retry(criterion: &mut Criterion) {
    let rig = Rig::new(2);
    let counter = rig.spawn(1, 0, Counter::default());
    let calls_after_moves = move |count: u64| async move {
        let mut spent = Duration::ZERO;
        for number in 0..count {
            counter.migrate(Place::shard((number as usize + 1) % 2)).await.unwrap();
            let start = Instant::now();
            assert_eq!(counter.call(Step([number])).await, Ok(number + 1));
            spent += start.elapsed();
        }
        counter.migrate(Place::shard(0)).await.unwrap();
        assert_eq!(counter.call(Take).await, Ok(count));
        spent
    };
    criterion.bench_function("retry/call_after_move", |b| {
        b.iter_custom(|count| {
            let before = rig.counters().bounces;
            let spent = rig.run(calls_after_moves(count));
            assert!(rig.counters().bounces - before >= count, "a call went straight through");
            spent
        });
    });
}

/// The actor moves itself, so that no bounce is counted in.
pub fn migrate(criterion: &mut Criterion) {
    let rig = Rig::new(2);
    let nomad = rig.spawn(1, 0, Nomad { left: 0, done: None });
    criterion.bench_function("move/between_shards", |b| {
        b.iter_custom(|count| {
            let before = rig.counters().moves;
            let spent = rig.time(async move { nomad.call(Wander(count)).await.unwrap() });
            assert_eq!(rig.counters().moves - before, count);
            spent
        });
    });
}

struct Nomad {
    left: u64,
    done: Option<Responder<()>>,
}

struct Wander(u64);

impl Message for Wander {
    type Reply = ();
}

impl Actor for Nomad {
    fn moved(&mut self, ctx: &mut Context<Self>) {
        if self.left > 0 {
            self.left -= 1;
            ctx.migrate(Place::shard(1 - ctx.shard()));
        } else if let Some(done) = self.done.take() {
            done.send(());
        }
    }
}

impl DeferredHandler<Wander> for Nomad {
    fn handle(&mut self, Wander(moves): Wander, done: Responder<()>, ctx: &mut Context<Self>) {
        *self = Self { left: moves, done: Some(done) };
        self.moved(ctx);
    }
}
