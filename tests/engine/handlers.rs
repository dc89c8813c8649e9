//! Async handlers and deferred replies.

use crate::support::*;
use tokio::sync::oneshot;

#[test]
fn a_suspended_handler_holds_its_mailbox_and_not_its_shard() {
    let mut sim = Sim::new(1);
    let (sleeper, neighbour) = (sim.spawn(1, 0), sim.spawn(2, 0));
    sleeper.send(task(async |probe, ctx| {
        probe.notes.push(0);
        ctx.sleep(secs(2)).await;
        probe.notes.push(1);
    }));
    sleeper.send(Note(2));
    assert_eq!(sim.get(neighbour.call(Note(0))), Ok(1));
    assert_eq!((sim.wait(sleeper.call(notes())), sim.now()), (Ok(upto(3)), secs(2)));
}

#[test]
fn another_thread_wakes_a_handler_before_and_after_a_move() {
    let engine = engine(2);
    let actor = spawn(&engine, 1, 0);
    for round in 0..20 {
        let (wake, woken) = oneshot::channel();
        let reply = actor.call(task(async |_, ctx| (woken.await.unwrap(), ctx.shard())));
        until(|| tables(&engine).tasks == 1);
        wake.send(round).unwrap();
        assert_eq!(reply.wait(), Ok((round, round % 2)));
        actor.migrate(Place::shard((round + 1) % 2)).wait().unwrap();
    }
}

#[test]
fn a_handler_can_await_many_calls_through_wakers_of_its_own() {
    use futures_util::stream::{FuturesOrdered, StreamExt};
    let mut sim = Sim::new(2);
    let (asker, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let replies = asker.call(task(async move |_, _| {
        let calls: FuturesOrdered<_> = (0..50).map(|n| target.call(Note(n))).collect();
        calls.map(|count| count.unwrap() - 1).collect::<Vec<_>>().await
    }));
    assert_eq!(sim.get(replies), Ok(upto(50)));
}

#[test]
fn a_call_made_before_a_move_can_be_awaited_after_it() {
    let mut sim = Sim::new(3);
    let (asker, target) = (sim.spawn(1, 0), sim.spawn(2, 2));
    let held = hold(target);
    let call = sim.ok(asker.call(run(move |_, _| target.call(Note(0)))));
    sim.shift(asker, 1);
    let reply = asker.call(task(async |_, _| call.await));
    sim.settle();
    drop(held);
    assert_eq!((sim.get(reply), sim.sizes().calls), (Ok(Ok(1)), 0));
}

#[test]
fn a_deferred_reply_lets_the_mailbox_go_on_and_survives_a_move() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let mut promised = actor.call(Promise);
    assert_eq!(sim.get(actor.call(Note(0))), Ok(1));
    sim.shift(actor, 1);
    assert_eq!(peek(&mut promised), None);
    actor.send(run(|probe, _| probe.promises.remove(0).send(7)));
    assert_eq!(sim.get(promised), Ok(7));
}

#[test]
fn a_plain_thread_can_answer_for_an_actor() {
    let engine = engine(2);
    let actor = spawn(&engine, 1, 1);
    let (answered, failed) = (actor.call(Promise), actor.call(Promise));
    let mut promises = actor.call(run(|p, _| std::mem::take(&mut p.promises))).wait().unwrap();
    promises.remove(0).send(7);
    promises.remove(0).fail(Error::Timeout);
    assert_eq!((answered.wait(), failed.wait()), (Ok(7), Err(Error::Timeout)));
}

#[test]
fn a_responder_that_is_dropped_with_its_actor_fails_the_call() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let promised = actor.call(Promise);
    actor.stop();
    assert!(matches!(sim.get(promised), Err(Error::HandlerFailed(_))));
}

#[test]
fn a_plain_handler_hears_a_result_through_then_although_it_has_moved() {
    let mut sim = Sim::new(2);
    let (asker, target) = (sim.spawn(1, 0), sim.spawn(2, 1));
    let held = hold(target);
    let promised = asker.call(Promise);
    asker.send(run(move |probe, _| {
        let reply = probe.promises.remove(0);
        target.call(Note(0)).then(|result| reply.forward(result));
    }));
    sim.shift(asker, 1);
    drop(held);
    assert_eq!(sim.get(promised), Ok(1));
}
