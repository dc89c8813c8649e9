//! The keyed lock.

use crate::support::*;

#[test]
fn waiters_get_a_key_in_the_order_they_came() {
    let mut sim = Sim::new(3);
    let order = Journal::default();
    let first = sim.ok(sim.handle().lock(5));
    for id in 0..9 {
        let order = order.clone();
        sim.spawn(id, id as usize % 3).send(task(async move |_, ctx| {
            let _guard = ctx.lock(5).await.unwrap();
            order.push(id);
            ctx.sleep(ms(10)).await;
        }));
        sim.settle();
    }
    assert_eq!(sim.ok(sim.handle().lock(6)).key(), 6, "another key is free");
    drop(first);
    for id in 0..9 {
        sim.settle();
        assert_eq!(order.take(), [id]);
        sim.advance(ms(10));
    }
    sim.settle();
    assert_eq!(sim.sizes().locks, 0);
}

#[test]
fn a_panic_releases_the_key() {
    let mut sim = Sim::new(2);
    let failed = sim.spawn(1, 0).call(task::<()>(async |_, ctx| {
        let _guard = ctx.lock(5).await.unwrap();
        panic!("boom");
    }));
    assert_eq!((sim.get(failed), sim.sizes().locks), (Err(Error::HandlerFailed("boom".into())), 0));
}

#[test]
fn waiters_that_time_out_or_leave_never_keep_the_key() {
    let mut sim = Sim::new(2);
    let engine = sim.handle();
    let holder = sim.ok(engine.lock(5));
    let late = engine.lock(5).timeout(ms(50));
    let (early, racing, uncollected) = (engine.lock(5), engine.lock(5), engine.lock(5));
    let mut last = engine.lock(5);
    assert_eq!((sim.wait(late).err(), sim.now()), (Some(Error::Timeout), ms(50)));
    drop(early);
    drop((holder, racing));
    sim.settle();
    assert!(peek(&mut last).is_none());
    drop(uncollected);
    drop(sim.ok(last));
    sim.settle();
    assert_eq!(sim.sizes().locks, 0);
}

#[test]
fn a_guard_can_be_released_from_where_its_holder_has_moved() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let guard = sim.ok(actor.call(task(async |_, ctx| ctx.lock(5).await.unwrap())));
    let mut next = sim.handle().lock(5);
    sim.shift(actor, 1);
    assert!(peek(&mut next).is_none());
    actor.send(run(|_, _| drop(guard)));
    assert_eq!(sim.ok(next).key(), 5);
}

#[test]
fn threads_and_moving_actors_exclude_each_other() {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let engine = engine(2);
    let actors = [1, 2].map(|id| spawn(&engine, id, 0));
    for round in 0..100 {
        for actor in actors {
            actor.send(task(async |_, ctx| {
                let _guard = ctx.lock(5).await.unwrap();
                let seen = COUNT.load(Relaxed);
                ctx.blocking(|| ()).await.unwrap();
                COUNT.store(seen + 1, Relaxed);
            }));
            actor.migrate(Place::shard(round % 2));
        }
        let _guard = engine.lock(5).wait().unwrap();
        let seen = COUNT.load(Relaxed);
        std::thread::yield_now();
        COUNT.store(seen + 1, Relaxed);
    }
    actors.iter().for_each(|actor| actor.stop().wait().unwrap());
    assert_eq!(COUNT.load(Relaxed), 300);
}
