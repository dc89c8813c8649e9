//! A timer's whole life, whether it fires or is cancelled.

use crate::driver::Rig;
use criterion::Criterion;
use std::time::Duration;
use waypost::{Actor, Context, DeferredHandler, Handler, Message, Responder};

pub fn timer(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("timer");
    let rig = Rig::new(1);
    let clock = rig.spawn(1, 0, Clock);
    group.bench_function("set_and_cancel", |b| {
        b.iter_custom(|count| {
            rig.time(async move { assert_eq!(clock.call(SetAndCancel(count)).await, Ok(count)) })
        });
    });
    // Each is set when the last has fired, so this includes one turn of the shard.
    group.bench_function("set_and_fire", |b| {
        b.iter_custom(|count| {
            rig.time(async move { assert_eq!(clock.call(SetAndFire(count)).await, Ok(count)) })
        });
    });
}

struct Clock;

impl Actor for Clock {}

struct SetAndCancel(u64);
struct SetAndFire(u64);

struct Tick {
    number: u64,
    last: u64,
    done: Responder<u64>,
}

impl Message for SetAndCancel {
    type Reply = u64;
}

impl Message for SetAndFire {
    type Reply = u64;
}

impl Message for Tick {
    type Reply = ();
}

impl Handler<SetAndCancel> for Clock {
    fn handle(&mut self, SetAndCancel(count): SetAndCancel, ctx: &mut Context<Self>) -> u64 {
        let cancelled = (0..count).filter(|_| {
            let timer = ctx.after(Duration::from_secs(60), SetAndCancel(0)).unwrap();
            ctx.cancel(timer)
        });
        cancelled.count() as u64
    }
}

impl DeferredHandler<SetAndFire> for Clock {
    fn handle(
        &mut self,
        SetAndFire(last): SetAndFire,
        done: Responder<u64>,
        ctx: &mut Context<Self>,
    ) {
        ctx.after(Duration::ZERO, Tick { number: 1, last, done }).unwrap();
    }
}

impl Handler<Tick> for Clock {
    fn handle(&mut self, tick: Tick, ctx: &mut Context<Self>) {
        if tick.number < tick.last {
            ctx.after(Duration::ZERO, Tick { number: tick.number + 1, ..tick }).unwrap();
        } else {
            tick.done.send(tick.number);
        }
    }
}
