//! Waiting, the clock, looking into actors, and panics.

use crate::support::*;
use std::time::Duration;
use waypost::testkit::World;
use waypost::{Engine, Error, Place};

#[test]
fn a_wait_runs_the_world_and_leaves_a_real_engine_alone() {
    let (one, other) = (World::start(1, alone), World::start(3, member));
    let real = alone(1).shards(1).start().unwrap();
    for engine in [one.node(1), other.node(2), real.handle()] {
        assert_eq!(engine.addr::<List>(1).call(Append(7)).wait(), Ok(1));
    }
    assert_eq!(other.node(3).addr::<List>(1).call(Append(8)).wait(), Ok(2));
    assert_eq!((one.node(1).shards(), one.node(1).members().len()), (2, 0));
    assert_eq!((other.node(3).node(), other.node(3).members().len()), (3, 3));
}

#[test]
fn block_on_runs_the_world_for_any_future_that_it_wakes() {
    let world = World::start(2, member);
    let (engine, start) = (world.node(1), world.now());
    let (sender, receiver) = tokio::sync::oneshot::channel();
    engine.addr::<List>(1).call(Append(1)).then(|len| sender.send(len).unwrap());
    let len = world.block_on(async {
        engine.sleep(SECOND * 60).await;
        receiver.await
    });
    assert_eq!((len, (world.now() - start).as_secs()), (Ok(Ok(1)), 60));
}

#[tokio::test]
async fn an_await_on_another_executor_runs_the_world_too() {
    let world = World::start(1, alone);
    let list = world.node(1).addr::<List>(1);
    tokio::select! {
        biased;
        _ = list.call(Nap(SECOND * 9)) => panic!("the longer sleep has ended first"),
        () = world.node(1).sleep(SECOND) => {}
    }
    assert_eq!(list.call(Append(1)).await, Ok(2));
}

#[test]
fn a_deadline_counts_from_the_present() {
    let world = World::start(1, alone);
    world.advance(SECOND * 100);
    let nap = world.node(1).addr::<List>(1).call(Nap(SECOND * 9)).timeout(SECOND * 2);
    assert_eq!((nap.wait(), world.now().as_secs()), (Err(Error::Timeout), 102));
}

#[test]
fn what_never_comes_fails_the_test_although_the_leases_go_on() {
    let world = World::start(2, member);
    let endless = || world.node(1).addr::<List>(1).call(Nap(Duration::MAX)).timeout(Duration::MAX);
    assert_fails("the answer has not come in 300s of virtual time", || endless().wait());
    world.set_patience(SECOND);
    assert_fails("has not come in 1s", || world.block_on(std::future::pending::<()>()));
    assert_fails("the condition has not come", || world.until(|| false));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_fails("the answer has not come", || runtime.block_on(endless()));
}

#[test]
fn a_wait_on_another_thread_fails_instead_of_hanging() {
    let world = World::start(1, alone);
    let call = world.node(1).addr::<List>(1).call(Append(1));
    let text = std::thread::spawn(|| failure(|| call.wait())).join().unwrap();
    assert!(text.contains("only on the thread that made it"), "{text}");
}

#[test]
fn a_blocking_job_may_wait_and_a_handler_may_not() {
    let world = World::start(1, alone);
    let list = world.node(1).addr::<List>(1);
    let jobs = [1, 2, 3].map(|item| world.node(1).blocking(move || list.call(Append(item)).wait()));
    let mut lengths = jobs.map(|job| job.wait().unwrap().unwrap());
    lengths.sort();
    assert_eq!(lengths, [1, 2, 3]);
    let inside =
        Run(|ctx| assert_eq!(ctx.me().call(Append(4)).wait(), Err(Error::BlockingOnShard)));
    list.call(inside).wait().unwrap();
}

#[test]
fn a_timer_that_is_due_comes_before_the_next_message() {
    for seed in 0..20 {
        let world = World::seeded(seed, 1, alone);
        world.set_moves(false);
        let list = world.node(1).addr::<List>(1);
        list.call(Run(|ctx| drop(ctx.after(SECOND * 3600, Append(1))))).wait().unwrap();
        let set = world.now();
        world.advance(SECOND * 3599);
        assert_eq!(world.now() - set, SECOND * 3599);
        assert_eq!(world.inspect(list, |list| list.items.len()), 0);
        world.advance(set + SECOND * 3600 - world.now());
        assert_eq!(list.call(Append(2)).wait(), Ok(2));
    }
}

#[test]
fn inspect_finds_the_actor_anywhere_behind_what_was_sent() {
    let world = World::start(3, member);
    let list = world.node(1).addr::<List>(1);
    list.send(Nap(SECOND));
    assert_eq!(world.inspect(list, |list| list.items.clone()), [0]);
    list.migrate(Place::node(3).with_shard(1));
    list.send(Append(5));
    let seen = world.inspect(list, |list| (list.items.clone(), list.places.last().copied()));
    assert_eq!(seen, (vec![0, 5], Some((3, 1))));
    world.kill(1);
    assert_eq!(world.inspect(list, |list| list.items.len()), 2);
}

#[test]
fn inspect_names_a_missing_actor_a_wrong_type_and_a_wait_inside() {
    let world = World::start(1, alone);
    let engine = world.node(1);
    assert_fails("no actor has id 500", || world.inspect(engine.addr::<List>(500), |_| ()));
    assert_fails("is a `testkit::support::List`", || {
        world.inspect(engine.addr::<Purse>(1), |_| ())
    });
    let list = engine.addr::<List>(1);
    assert_fails("cannot wait for", || world.inspect(list, |_| list.call(Append(1)).wait()));
}

#[test]
fn until_may_call() {
    let world = World::start(1, alone);
    let list = world.node(1).addr::<List>(1);
    list.send(Run(|ctx| drop(ctx.after(SECOND * 40, Append(7)))));
    world.until(|| world.inspect(list, |list| list.items.contains(&7)));
    assert!((40..=45).contains(&world.now().as_secs()), "{:?}", world.now());
}

#[test]
fn a_panic_fails_the_test_even_if_nobody_waits_for_its_message() {
    let boom = || Run(|_| panic!("no such sword"));
    assert_fails("no such sword", || {
        let world = World::start(1, alone);
        world.node(1).addr::<List>(1).send(boom());
    });
    assert_fails("no such table", || {
        let world = World::start(1, alone);
        world.node(1).blocking::<()>(|| panic!("no such table")).wait().ok();
    });
    assert_fails("no such map", || {
        let world = World::start(1, alone);
        world.node(1).spawn::<List>(500, || panic!("no such map")).wait().ok();
    });

    let world = World::start(1, alone);
    world.allow_panics();
    let failed = world.node(1).addr::<List>(1).call(boom()).wait();
    assert_eq!(failed, Err(Error::HandlerFailed("no such sword".into())));
    assert_eq!(world.stats(1).counters.panics, 1);
}

#[test]
fn a_node_that_cannot_start_says_why() {
    assert_fails("node 2 cannot start: with several nodes", || World::start(2, alone));
    assert_fails("shards", || World::start(1, |_| Engine::builder().shards(0)));
    assert_fails("needs a node", || World::start(0, alone));
    let new_stores = |node| member(node).store(waypost::testkit::MemoryStore::new());
    assert_fails("it has a new store", || World::start(2, new_stores));
    assert_fails("there is no node 0", || World::start(1, alone).node(0));
}
