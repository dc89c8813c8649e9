//! Sessions that follow their actors to other shards.

use crate::support::*;
use std::ops::Range;
use waypost::gate::{Bytes, Refusal, Session};
use waypost::simulation::Connection;

fn walk(sim: &mut Sim, client: Connection, steps: Range<u64>) {
    for n in steps {
        sim.send(client, &step(n));
        assert_eq!(sim.frames(client), [stepped(n)]);
        sim.settle();
    }
}

/// Actor 1 on shard 1, and its session, which shard 0 has accepted and which has followed it.
fn visitor(sim: &mut Sim) -> (Addr<Probe>, Events, Connection, Session) {
    let (actor, events) = sim.start(1, 1, Probe::default());
    let client = sim.login(1, 0);
    walk(sim, client, 0..20);
    assert_eq!(sim.shard_of(client), Some(1));
    let Event::Opened(session) = events.take()[0] else { panic!("no session") };
    (actor, events, client, session)
}

fn pushed(n: u8) -> Frame {
    Frame::reply(PUSH, 0, &[n])
}

#[test]
fn a_session_follows_its_actor_anywhere_and_then_crosses_no_core() {
    let mut sim = Sim::new(3);
    let (actor, events, client, session) = visitor(&mut sim);
    for (shard, from) in [(2, 20), (0, 60), (1, 100)] {
        sim.shift(actor, shard);
        walk(&mut sim, client, from..from + 20);
        let before = (sim.counters().crossings, sim.packets());
        walk(&mut sim, client, from + 20..from + 40);
        assert_eq!(sim.shard_of(client), Some(shard));
        assert_eq!((sim.counters().crossings, sim.packets()), before);
        session.push(PUSH, vec![shard as u8]);
        assert_eq!(sim.frames(client), [pushed(shard as u8)]);
    }
    assert_eq!((sim.counters().session_moves, sim.sizes().sessions), (4, 1));
    assert!((64..80).contains(&sim.counters().crossings), "{:?}", sim.counters());
    assert_eq!(sim.ok(actor.call(run(|_, ctx| ctx.session()))), Some(session));
    sim.disconnect(client);
    sim.settle();
    assert_eq!(events.take().last(), Some(&Event::Closed(session)));
    assert_eq!((sim.sizes().sessions, sim.sizes().bindings), (0, 0));
}

#[test]
fn a_reply_from_an_actor_that_has_moved_on_does_not_overtake_its_push() {
    let mut sim = Sim::new(3);
    let (actor, _, client, session) = visitor(&mut sim);
    sim.shift(actor, 2);
    walk(&mut sim, client, 20..21);
    actor.send(run(move |_, _| session.push(PUSH, vec![7])));
    sim.settle_without((2, 0));
    sim.send(client, &step(21));
    sim.settle_without((2, 0));
    assert_eq!(sim.unsent(client), 0);
    assert_eq!(sim.frames(client), [pushed(7), stepped(21)]);
}

#[test]
fn a_visitor_hears_its_groups_once_and_in_order_with_its_actors_pushes() {
    let mut sim = Sim::new(3);
    let (actor, _, client, session) = visitor(&mut sim);
    let room = sim.handle().group::<Bytes>(5);
    sim.ok(session.join(room, PUSH));
    sim.ok(actor.call(run(move |_, _| {
        room.broadcast(vec![1].into());
        session.push(PUSH, vec![2]);
    })));
    let other = sim.spawn(2, 2);
    sim.ok(other.call(run(move |_, _| {
        session.push(PUSH, vec![3]);
        room.broadcast(vec![4].into());
        session.close(Refusal::new(Status::Denied, "enough"));
    })));
    let close = Frame::close(Status::Denied);
    assert_eq!(sim.frames(client), [pushed(1), pushed(2), pushed(3), pushed(4), close]);
    sim.disconnect(client);
    sim.settle();
    assert_eq!((sim.sizes().members, sim.sizes().sessions), (0, 0));
}

#[test]
fn an_actor_has_a_visitors_last_frames_before_it_hears_of_its_end() {
    let mut sim = Sim::new(3);
    let (actor, events, client, session) = visitor(&mut sim);
    sim.shift(actor, 2);
    walk(&mut sim, client, 20..21);
    events.take();
    sim.send(client, &request(TELL, 0, &99_u64.to_le_bytes()));
    sim.disconnect(client);
    sim.settle_without((1, 2));
    sim.settle();
    assert_eq!(events.take(), [Event::Noted(99), Event::Closed(session)]);
}

#[test]
fn a_token_from_one_shard_resumes_a_session_that_has_moved_on() {
    let mut sim = Sim::new(4);
    let (actor, _, client, _) = visitor(&mut sim);
    sim.send(client, &request(RESUMABLE, 1, b""));
    let token = sim.frames(client).remove(0).body.unwrap();
    sim.shift(actor, 2);
    walk(&mut sim, client, 20..40);
    sim.disconnect(client);
    let again = sim.open(3);
    sim.send(again, &request(RESUME, 1, &[&token[..], &19_u64.to_le_bytes()].concat()));
    assert_eq!(sim.frames(again), [Frame::reply(RESUME, 1, &20_u64.to_le_bytes()), stepped(39)]);
    assert_eq!(sim.shard_of(again), Some(2));
    walk(&mut sim, again, 40..41);
}

#[test]
fn an_anchor_holds_a_bounded_number_of_pushes_and_then_closes_without_a_gap() {
    let mut sim = Sim::new(2);
    let (_, _, client, session) = visitor(&mut sim);
    let pusher = sim.spawn(2, 0);
    for _ in 0..2 {
        // From outside, so that no actor is paused for the full link.
        (0..70_000_u32).for_each(|n| session.push(PUSH, n));
        sim.take_commands(0, usize::MAX);
        sim.flush(0, 0);
    }
    sim.ok(pusher.call(Note(0)));
    let mut frames = sim.frames(client);
    assert_eq!(frames.pop(), Some(Frame::close(Status::Overloaded)));
    let expected =
        (0..70_000_u32).chain(0..1 << 16).map(|n| Frame::reply(PUSH, 0, &n.to_le_bytes()));
    assert!(frames.into_iter().eq(expected));
}

#[test]
fn a_real_client_loses_nothing_while_its_socket_chases_its_actor() {
    let engine = engine(3);
    let gate = listen(&engine);
    // The first client lands on shard 0, so each of its actor's moves takes the socket along.
    let (actor, mut client) = (spawn(&engine, 1, 0), Client::login(gate, 1));
    let mut n = 0;
    for round in 1..=12 {
        let (moves, moving) = (
            engine.stats().unwrap().counters.session_moves,
            actor.migrate(Place::shard(round % 3)),
        );
        while engine.stats().unwrap().counters.session_moves == moves {
            client.write(&(n..n + 8).flat_map(step).collect::<Vec<_>>());
            (n..n + 8).for_each(|n| assert_eq!(client.read(), Some(stepped(n))));
            n += 8;
        }
        moving.wait().unwrap();
    }
}
