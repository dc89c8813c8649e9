//! Reaching an actor by its id, and failing clearly when that cannot be done.

use crate::support::*;
use tokio::sync::oneshot;

#[test]
fn one_write_to_an_id_that_is_starting_or_has_just_moved_is_handled_in_order() {
    // The whole write is one turn's share, so all of it bounces.
    let mut sim = Sim::of(settings(3, |config| config.frames_per_turn = 100));
    let (loaded, loading) = oneshot::channel();
    let probe = Probe { loading: Some(loading), ..Probe::default() };
    let spawned = sim.handle().spawn_at(1, Place::shard(1), || probe);
    let client = sim.login(1, 0);
    sim.send(client, &(0..100).flat_map(step).collect::<Vec<_>>());
    assert_eq!(sim.frames(client), []);
    drop(loaded);
    assert_eq!(sim.frames(client), (0..100).map(stepped).collect::<Vec<_>>());

    let actor = sim.ok(spawned);
    // The socket has followed the actor to shard 1, and now learns of its address on another.
    sim.shift(actor, 2);
    sim.send(client, &step(100));
    assert_eq!(sim.frames(client), [stepped(100)]);
    sim.shift(actor, 0);
    let bounces = sim.counters().bounces;
    sim.send(client, &(101..201).flat_map(step).collect::<Vec<_>>());
    assert_eq!(sim.frames(client), (101..201).map(stepped).collect::<Vec<_>>());
    assert_eq!(sim.counters().bounces - bounces, 100);
}

#[test]
fn messages_sent_before_the_spawn_are_retried_and_keep_their_order() {
    let mut sim = Sim::new(2);
    let actor = sim.handle().addr::<Probe>(1);
    for n in 0..10 {
        actor.send(Note(n));
        sim.pass(ms(10));
    }
    sim.ok(sim.handle().spawn(1, Probe::default));
    assert_eq!(sim.wait(actor.call(notes())), Ok(upto(10)));
}

#[test]
fn a_missing_id_fails_its_whole_queue_after_the_last_retry() {
    let (builder, dead) = with_dead_letters(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let (nobody, missing) = (sim.handle().addr::<Probe>(9), Error::NotFound(9.into()));
    nobody.send(Note(1));
    nobody.send(Note(2));
    assert_eq!(sim.wait(nobody.call(Note(3))), Err(missing.clone()));
    assert_eq!(sim.now(), ms(20 + 40 + 80 + 160 + 320));
    assert_eq!(dead.take(), [(9, missing.clone(), Some(1)), (9, missing, Some(2))]);
    assert_eq!((sim.counters().dead_letters, sim.counters().retries), (2, 5));
    assert_eq!(sim.sizes().senders, 0);
}

#[test]
fn a_closed_mailbox_refuses_at_once_also_after_a_move() {
    let (builder, dead) = with_dead_letters(settings(2, |_| ()));
    let mut sim = Sim::of(builder);
    let actor = sim.spawn(1, 0);
    let before = actor.call(Note(0));
    sim.ok(actor.close_mailbox());
    sim.shift(actor, 1);
    actor.send(Note(1));
    assert_eq!(sim.get(before), Ok(1));
    assert_eq!(sim.get(actor.call(Note(2))), Err(Error::NoMailbox(actor.id())));
    assert_eq!(dead.take(), [(1, Error::NoMailbox(actor.id()), Some(1))]);
    assert_eq!(sim.get(actor.stop()), Ok(()));
}

#[test]
fn nothing_meant_for_a_stopped_actor_runs_on_the_next_one_in_its_slot() {
    let mut sim = Sim::new(2);
    let first = sim.spawn(1, 1);
    let client = sim.login(1, 0);
    sim.ok(first.stop());
    let second = sim.spawn(2, 1);
    sim.send(client, &step(0));
    sim.pass(secs(1));
    assert_eq!(sim.frames(client), [Frame::error(STEP, 1, Status::NotFound)]);
    assert_eq!(sim.ok(second.call(notes())), [0u64; 0]);
    assert_eq!(sim.counters().bounces, 1);
}

#[test]
fn a_cached_address_of_a_stopped_actor_leads_to_the_next_one_with_its_id() {
    let mut sim = Sim::new(3);
    let first = sim.spawn(1, 1);
    let client = sim.login(1, 0);
    sim.ok(first.stop());
    sim.spawn(1, 2);
    sim.send(client, &step(0));
    assert_eq!(sim.frames(client), [stepped(0)]);
}

#[test]
fn an_unknown_id_and_a_failing_handler_each_give_one_error_with_the_rpc_id() {
    let engine = engine(2);
    spawn(&engine, 1, 1);
    let gate = listen(&engine);
    let (mut known, mut unknown) = (Client::login(gate, 1), Client::login(gate, 2));
    assert_eq!(unknown.ask(ECHO, 77, b""), Frame::error(ECHO, 77, Status::NotFound));
    assert_eq!(known.ask(PANIC, 78, b""), Frame::error(PANIC, 78, Status::HandlerFailed));
    assert_eq!(unknown.ask(PING, 79, b""), Frame::reply(PING, 79, b""));
    assert_eq!(known.ask(ECHO, u32::MAX, b"on"), Frame::reply(ECHO, u32::MAX, b"on"));
}

#[test]
fn an_idle_sender_is_reclaimed_and_made_again_when_needed() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 1);
    sim.ok(actor.call(Note(0)));
    sim.pass(secs(59));
    assert_eq!(sim.sizes().senders, 1);
    sim.pass(secs(32));
    assert_eq!((sim.sizes().senders, sim.sizes().timers), (0, 0));
    assert_eq!(sim.get(actor.call(Note(1))), Ok(2));
}

#[test]
fn a_sender_stays_while_its_messages_are_unhandled() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 1);
    let held = hold(actor);
    sim.pass(secs(600));
    assert_eq!(sim.sizes().senders, 1);
    drop(held);
    sim.pass(secs(91));
    assert_eq!(sim.sizes().senders, 0);
}
