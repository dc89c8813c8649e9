//! Order and liveness while either end of a conversation moves.

use crate::support::*;

#[test]
fn ten_thousand_pipelined_calls_survive_a_hundred_moves() {
    let engine = engine(3);
    let actor = spawn(&engine, 1, 0);
    let (mut calls, mut moves) = (Vec::new(), Vec::new());
    for round in 1..=100 {
        calls.extend((0..100).map(|_| actor.call(Note(0))));
        moves.push(actor.migrate(Place::shard(round % 3)));
    }
    assert!(calls.into_iter().map(|call| call.wait().unwrap()).eq(1..=10_000));
    moves.into_iter().for_each(|moved| moved.wait().unwrap());
    let stats = engine.stats().unwrap();
    assert_eq!((stats.counters.moves, stats.migration.len()), (100, 100));
}

#[test]
fn ten_thousand_pipelined_frames_survive_a_hundred_moves() {
    let engine = engine(3);
    spawn(&engine, 1, 0);
    let mut client = Client::login(listen(&engine), 1);
    let mut bytes = Vec::new();
    for round in 1..=100u64 {
        bytes.extend((100 * (round - 1)..100 * round).flat_map(step));
        bytes.extend(request(MOVE, 1, &(round % 3).to_le_bytes()));
    }
    client.write(&bytes);
    let frames = (0..10_100).map(|_| client.read().unwrap());
    let (steps, moves): (Vec<_>, Vec<_>) = frames.partition(|frame| frame.opcode == STEP);
    assert!(steps.into_iter().eq((0..10_000).map(stepped)));
    assert_eq!(moves, vec![Frame::reply(MOVE, 1, &[]); 100]);
    assert_eq!(client.ask(PING, 1, b"").opcode, PING, "a request had a second reply");
    let stats = engine.stats().unwrap();
    assert_eq!((stats.counters.moves, stats.forward.len() + stats.retry.len()), (100, 10_100));
}

#[test]
fn order_holds_while_the_source_and_the_target_both_move() {
    let engine = engine(3);
    let (source, target) = (spawn(&engine, 1, 0), spawn(&engine, 2, 1));
    for round in 0..200 {
        source.send(run(move |_, ctx| {
            for n in 10 * round..10 * (round + 1) {
                target.send(Note(n));
            }
            target.migrate(Place::shard(round as usize * 2 % 3));
            ctx.migrate(Place::shard(round as usize % 3));
        }));
    }
    let seen = source.call(task(async move |_, _| target.call(notes()).await));
    assert_eq!(seen.wait(), Ok(Ok(upto(2000))));
}

#[test]
fn a_lone_request_in_mid_move_runs_when_the_move_ends_and_not_on_a_timer() {
    for gate_shard in 0..3 {
        let mut sim = Sim::new(3);
        let actor = sim.spawn(1, 1);
        let client = sim.login(1, gate_shard);
        let mut moved = actor.migrate(Place::shard(2));
        sim.settle_without((1, 2));
        assert_eq!(peek(&mut moved), None);
        sim.send(client, &step(0));
        sim.settle_without((1, 2));
        assert_eq!(sim.unsent(client), 0);
        assert_eq!(sim.frames(client), [stepped(0)]);
        assert_eq!(sim.get(moved), Ok(()));
    }
}

#[test]
fn moving_twice_in_a_row_and_back_runs_the_hook_at_each_place() {
    let mut sim = Sim::new(3);
    let (actor, events) = sim.start(1, 0, Probe::default());
    let moves = [1, 2, 2, 0].map(|shard| actor.migrate(Place::shard(shard)));
    sim.ok(actor.call(Note(7)));
    assert_eq!(moves.map(|moved| sim.get(moved)), [const { Ok(()) }; 4]);
    assert_eq!(events.take(), [Event::Moved(1), Event::Moved(2), Event::Moved(0), Event::Noted(7)]);
    assert_eq!(sim.counters().moves, 3);
}

#[test]
fn an_actor_can_move_while_its_id_is_being_retried() {
    let mut sim = Sim::new(3);
    let client = sim.login(1, 0);
    sim.send(client, &step(0));
    sim.pass(ms(30));
    let actor = sim.spawn(1, 1);
    for shard in [2, 0, 1] {
        actor.migrate(Place::shard(shard));
    }
    sim.send(client, &step(1));
    sim.pass(ms(30));
    assert_eq!(sim.frames(client), [stepped(0), stepped(1)]);
    assert_eq!((sim.counters().moves, sim.stats().missing.len()), (3, 2));
}

#[test]
fn a_stale_address_is_corrected_once() {
    let mut sim = Sim::new(4);
    let actor = sim.spawn(1, 1);
    let client = sim.login(1, 0);
    sim.shift(actor, 2);
    sim.shift(actor, 3);
    let before = sim.counters().bounces;
    for n in 0..5 {
        sim.send(client, &step(n));
        assert_eq!(sim.frames(client), [stepped(n)]);
    }
    assert_eq!(sim.counters().bounces - before, 1);
}

#[test]
fn a_late_bounce_cannot_evict_a_newer_address() {
    // Several ids, so that the home shard takes every part.
    for id in 0..16 {
        let mut sim = Sim::new(4);
        let actor = sim.spawn(id, 1);
        let client = sim.login(id, 0);
        sim.shift(actor, 2);
        sim.send(client, &[step(0), step(1)].concat());
        sim.settle_without((1, 0));
        // Only the first of the two bounces arrives before the third request.
        assert!(sim.deliver(1, 0));
        sim.settle_without((1, 0));
        sim.send(client, &step(2));
        sim.settle_without((1, 0));
        assert_eq!(sim.frames(client), [0, 1, 2].map(stepped));
        let before = sim.counters().bounces;
        sim.send(client, &step(3));
        assert_eq!(sim.frames(client), [stepped(3)]);
        assert_eq!(sim.counters().bounces, before);
    }
}

#[test]
fn a_move_waits_for_a_suspended_handler() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    let held = hold(actor);
    let mut moved = actor.migrate(Place::shard(1));
    sim.pass(secs(5));
    assert_eq!(peek(&mut moved), None);
    drop(held);
    assert_eq!((sim.get(moved), sim.get(actor.call(shard()))), (Ok(()), Ok(1)));
}

#[test]
fn a_move_that_cannot_flush_gives_up_and_the_actor_goes_on() {
    let mut sim = Sim::of(settings(2, |config| config.move_timeout = ms(100)));
    let actor = sim.spawn(1, 0);
    actor.send(run(|_, ctx| drop(ctx.addr::<Probe>(9).send(Note(0)))));
    let (moved, place) = (actor.migrate(Place::shard(1)), actor.call(shard()));
    assert!(matches!(sim.wait(moved), Err(Error::MoveFailed(_))));
    assert_eq!((sim.now(), sim.get(place), sim.counters().failed_moves), (ms(100), Ok(0), 1));
    sim.pass(secs(1));
    assert_eq!(sim.get(actor.migrate(Place::shard(1))), Ok(()));
}

#[test]
fn an_actor_hears_of_a_refused_move_before_its_next_message() {
    let mut sim = Sim::new(2);
    let actor = sim.spawn(1, 0);
    for shard in [0, 2, 1] {
        actor.send(run(move |_, ctx| drop(ctx.migrate(Place::shard(shard)))));
    }
    let heard = sim.ok(actor.call(run(|probe, _| probe.failed_moves.clone())));
    assert_eq!(heard, [Error::MoveFailed("there is no such shard")]);
}

#[test]
fn an_actor_can_move_to_where_another_is_and_hear_when_its_mailbox_has_closed() {
    let mut sim = Sim::new(3);
    let (actor, other) = (sim.spawn(1, 0), sim.spawn(2, 2));
    let found = sim.ok(sim.handle().locate(other));
    sim.ok(actor.migrate(found.into()));
    assert_eq!(sim.get(actor.call(shard())), Ok(2));
    let closed = Journal::default();
    let writer = closed.clone();
    actor.send(run(move |_, ctx| ctx.close_mailbox().then(move |result| writer.push(result))));
    assert_eq!(sim.get(actor.call(shard())), Err(Error::NoMailbox(actor.id())));
    assert_eq!(closed.take(), [Ok(())]);
}
