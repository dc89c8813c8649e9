//! Cycles of calls fail, and nothing else is taken for one.

use crate::support::*;

/// Calls the first of `path` with the rest, and counts the hops.
fn ask(path: &[u64]) -> Task<Result<u32, Error>> {
    let path = path.to_vec();
    task(async move |_, ctx| match path.split_first() {
        None => Ok(0),
        Some((&next, rest)) => Ok(ctx.addr::<Probe>(next).call(ask(rest)).await?? + 1),
    })
}

#[track_caller]
fn members<T: std::fmt::Debug>(result: Result<T, Error>) -> Vec<u64> {
    let Err(Error::CallCycle(ids)) = result else { panic!("no cycle: {result:?}") };
    let mut ids: Vec<_> = ids.iter().map(|id| id.get()).collect();
    ids.sort_unstable();
    ids
}

#[test]
fn a_self_call_is_a_cycle() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    assert_eq!(members(sim.wait(actor.call(ask(&[1]))).unwrap()), [1]);
    assert!(sim.now() <= ms(200));
}

#[test]
fn awaiting_ones_own_move_is_a_cycle_and_the_move_follows() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let moved = actor.call(task(async |_, ctx| ctx.me().migrate(Place::shard(1)).await));
    assert_eq!(members(sim.wait(moved).unwrap()), [1]);
    assert_eq!(sim.get(actor.call(shard())), Ok(1));
}

#[test]
fn a_ring_of_three_is_named_before_and_after_its_actors_move() {
    let engine = engine(3);
    let ring = [1, 2, 3].map(|id| spawn(&engine, id, id as usize - 1));
    for _ in 0..2 {
        assert_eq!(members(ring[0].call(ask(&[2, 3, 1])).wait().unwrap()), [1, 2, 3]);
        assert_eq!(ring[0].call(ask(&[2, 3])).wait(), Ok(Ok(2)));
        ring.iter().for_each(|actor| actor.migrate(Place::shard(1)).wait().unwrap());
    }
}

#[test]
fn of_two_requests_that_cross_exactly_one_fails() {
    let mut sim = Sim::new(2);
    let (a, b) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let held = (hold(a), hold(b));
    let requests = [a.call(ask(&[2])), b.call(ask(&[1]))];
    sim.settle();
    drop(held);
    let mut results = requests.map(|request| sim.wait(request).unwrap());
    results.sort_by_key(Result::is_err);
    let [served, failed] = results;
    assert_eq!((served, members(failed)), (Ok(1), vec![1, 2]));
    assert!(sim.now() <= ms(300));
}

#[test]
fn a_started_hook_that_calls_its_waiting_spawner_is_a_cycle() {
    struct Child;
    impl waypost::Actor for Child {
        async fn started(&mut self, ctx: &mut waypost::Context<Self>) -> waypost::HookResult {
            ctx.addr::<Probe>(1).call(Note(0)).await?;
            Ok(())
        }
    }
    let mut sim = Sim::new(2);
    let parent = sim.spawn(1, 0);
    let spawned = sim.wait(parent.call(task(async |_, ctx| ctx.spawn(2, || Child).await))).unwrap();
    assert!(matches!(spawned, Err(Error::CallCycle(_) | Error::StartFailed(_))), "{spawned:?}");
    assert!(sim.now() <= ms(300));
}

#[test]
fn a_long_honest_wait_is_no_cycle() {
    let mut sim = Sim::new(3);
    let chain = [1, 2, 3].map(|id| sim.spawn(id, id as usize - 1));
    chain[2].send(task(async |_, ctx| ctx.sleep(secs(20)).await));
    assert_eq!((sim.wait(chain[0].call(ask(&[2, 3]))), sim.now()), (Ok(Ok(2)), secs(20)));
}

#[test]
fn a_reply_that_was_handed_on_is_no_cycle() {
    let mut sim = Sim::new(2);
    let (a, b) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let first = a.call(task(async move |_, _| b.call(Promise).await));
    sim.settle();
    let promise = sim.ok(b.call(run(|probe, _| probe.promises.remove(0))));
    let second = b.call(ask(&[1]));
    sim.pass(secs(10));
    promise.send(7);
    assert_eq!((sim.get(first), sim.get(second)), (Ok(Ok(7)), Ok(Ok(1))));
}

#[test]
fn two_actors_that_wait_for_each_others_windows_both_finish() {
    let mut sim = Sim::of(settings(2, |config| config.window = 4));
    let (a, b) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let held = (hold(a), hold(b));
    let floods = [(a, b), (b, a)].map(|(from, to)| {
        from.call(task(async move |_, _| {
            for n in 0..20 {
                to.send(Note(n)).await.unwrap();
            }
        }))
    });
    sim.settle();
    drop(held);
    assert_eq!(floods.map(|flood| sim.wait(flood)), [Ok(()), Ok(())]);
    assert_eq!([a, b].map(|actor| sim.ok(actor.call(notes()))), [upto(20), upto(20)]);
}
