//! Broadcasts to actors and sessions.

use crate::support::*;
use waypost::simulation::Connection;
use waypost::{Broadcast, Context, Group, Handler};

fn join() -> Task<()> {
    task(async |_, ctx| {
        let group = ctx.group::<u64>(1);
        ctx.join(group).await.unwrap();
    })
}

fn join_session() -> Task<()> {
    task(async |_, ctx| {
        ctx.session().unwrap().join(ctx.group::<Vec<u8>>(1), PUSH).await.unwrap();
    })
}

fn members(sim: &mut Sim, count: u64) -> Vec<Addr<Probe>> {
    let shards = sim.handle().shards();
    let actors: Vec<_> = (0..count).map(|id| sim.spawn(id, id as usize % shards)).collect();
    actors.iter().for_each(|actor| sim.ok(actor.call(join())));
    actors
}

fn listener(sim: &mut Sim, id: u64, shard: usize) -> Connection {
    let (actor, client) = (sim.spawn(id, 0), sim.login(id, shard));
    sim.ok(actor.call(join_session()));
    client
}

#[test]
fn membership_follows_a_move_and_ends_with_leaving_or_stopping() {
    let mut sim = Sim::new(3);
    let (actors, group) = (members(&mut sim, 3), sim.handle().group::<u64>(1));
    assert_eq!(sim.get(group.broadcast(0)), Ok(3));
    sim.shift(actors[0], 2);
    sim.ok(actors[1].call(task(async move |_, ctx| ctx.leave(group).await.unwrap())));
    sim.ok(actors[2].stop());
    let successor = sim.spawn(2, 0);
    assert_eq!(sim.get(group.broadcast(1)), Ok(1));
    let seen = [actors[0], actors[1], successor].map(|actor| sim.ok(actor.call(notes())));
    assert_eq!(seen, [upto(2), upto(1), upto(0)]);
    assert_eq!(sim.get(sim.handle().group::<u32>(1).broadcast(2)), Ok(0), "another type");
}

#[test]
fn broadcasts_stay_in_order_with_sends_while_everyone_moves() {
    let engine = engine(3);
    let actors = [0, 1, 2].map(|id| spawn(&engine, id, id as usize));
    actors.iter().for_each(|actor| actor.call(join()).wait().unwrap());
    let (source, group) = (spawn(&engine, 9, 0), engine.group::<u64>(1));
    for round in 0..200 {
        source.send(run(move |_, ctx| {
            group.broadcast(2 * round);
            actors.iter().for_each(|actor| drop(actor.send(Note(2 * round + 1))));
            actors[round as usize % 3].migrate(Place::shard(round as usize / 3 % 3));
            ctx.migrate(Place::shard(round as usize / 2 % 3));
        }));
    }
    for actor in actors {
        let seen = source.call(task(async move |_, _| actor.call(notes()).await));
        assert_eq!(seen.wait(), Ok(Ok(upto(400))));
    }
}

#[test]
fn a_broadcast_crosses_each_link_once() {
    let mut sim = Sim::new(3);
    let actors = members(&mut sim, 300);
    let (source, group) = (sim.spawn(1000, 0), sim.handle().group::<u64>(1));
    // A timer makes the second broadcast, so that no request from outside crosses a link.
    source.send(run(move |_, ctx| {
        group.broadcast(0);
        ctx.after(ms(1), run(move |_, _| drop(group.broadcast(1)))).unwrap();
    }));
    sim.settle();
    let before = sim.packets();
    sim.pass(ms(1));
    assert_eq!(sim.packets() - before, 2);
    assert!(actors.iter().all(|actor| sim.ok(actor.call(notes())) == [0, 1]));
}

#[test]
fn all_members_share_one_payload() {
    struct Place(Journal<usize>);
    impl Handler<Broadcast<Place>> for Probe {
        fn handle(&mut self, place: Broadcast<Place>, _: &mut Context<Self>) {
            Place::record(&place);
        }
    }
    impl Place {
        fn record(&self) {
            self.0.push(std::ptr::from_ref(self).addr());
        }
    }
    let mut sim = Sim::new(3);
    let (group, places): (Group<Place>, _) = (sim.handle().group(1), Journal::default());
    for actor in members(&mut sim, 6) {
        sim.ok(actor.call(task(async move |_, ctx| ctx.join(group).await.unwrap())));
    }
    sim.ok(group.broadcast(Place(places.clone())));
    let places = places.take();
    assert_eq!(places, [places[0]; 6]);
}

#[test]
fn a_slow_actor_misses_what_is_past_its_backlog_and_holds_up_nobody() {
    let builder = settings(2, |config| (config.window, config.backlog) = (4, 16));
    let (builder, dead) = with_dead_letters(builder);
    let mut sim = Sim::of(builder);
    let (actors, group) = (members(&mut sim, 2), sim.handle().group::<u64>(1));
    let (source, held) = (sim.spawn(9, 0), hold(actors[1]));
    for n in 0..50 {
        sim.ok(source.call(run(move |_, _| drop(group.broadcast(n)))));
    }
    assert_eq!(sim.ok(actors[0].call(notes())), upto(50));
    drop(held);
    sim.settle();
    let (seen, missed) = (sim.ok(actors[1].call(notes())), dead.take());
    assert!((12..=16).contains(&seen.len()) && seen == upto(seen.len() as u64), "{seen:?}");
    assert_eq!(missed, vec![(1, Error::Overloaded("backlog"), None); 50 - seen.len()]);
}

#[test]
fn a_session_gets_broadcasts_until_it_leaves_or_closes() {
    let mut sim = Sim::new(2);
    let clients = [0, 1, 2].map(|id| listener(&mut sim, id, id as usize % 2));
    let room = sim.handle().group::<Vec<u8>>(1);
    assert_eq!(sim.get(room.broadcast(vec![1])), Ok(3));
    let leave = task(async move |_, ctx| ctx.session().unwrap().leave(room).await.unwrap());
    sim.ok(sim.handle().addr::<Probe>(1).call(leave));
    sim.disconnect(clients[2]);
    sim.shift(sim.handle().addr(0), 1);
    assert_eq!(sim.get(room.broadcast(vec![2])), Ok(1));
    assert_eq!(sim.frames(clients[0]), [1, 2].map(|n| Frame::reply(PUSH, 0, &[n])));
    assert_eq!(sim.frames(clients[1]), [Frame::reply(PUSH, 0, &[1])]);
}

#[test]
fn a_broadcast_is_encoded_once_on_each_shard() {
    struct Counted(std::sync::mpsc::Sender<()>);
    impl waypost::gate::Encode for Counted {
        fn encode(&self, out: &mut Vec<u8>) {
            self.0.send(()).unwrap();
            out.push(7);
        }
    }
    let mut sim = Sim::new(2);
    let room = sim.handle().group::<Counted>(1);
    let clients = [0, 1, 2, 3, 4].map(|id| {
        let (actor, client) = (sim.spawn(id, 0), sim.login(id, id as usize % 2));
        sim.ok(actor.call(task(async move |_, ctx| {
            ctx.session().unwrap().join(room, PUSH).await.unwrap()
        })));
        client
    });
    let (count, encodings) = std::sync::mpsc::channel();
    assert_eq!(sim.get(room.broadcast(Counted(count))), Ok(5));
    assert!(clients.into_iter().all(|client| sim.frames(client) == [Frame::reply(PUSH, 0, &[7])]));
    assert_eq!(encodings.try_iter().count(), 2);
}

#[test]
fn a_session_joins_no_more_groups_than_the_limit_but_may_join_one_again() {
    let mut sim = Sim::of(settings(1, |config| config.max_per_actor = 2));
    let (actor, _) = (sim.spawn(1, 0), sim.login(1, 0));
    let session = sim.ok(actor.call(run(|_, ctx| ctx.session().unwrap())));
    let rooms = [0, 1, 2].map(|id| sim.handle().group::<Vec<u8>>(id));
    let joined = [0, 1, 2, 0].map(|room| sim.get(session.join(rooms[room], PUSH)));
    assert_eq!(joined, [Ok(()), Ok(()), Err(Error::Overloaded("max_per_actor")), Ok(())]);
    assert_eq!(rooms.map(|room| sim.ok(room.broadcast(vec![]))), [1, 1, 0]);
}

#[test]
fn the_output_of_a_member_that_never_reads_is_capped_and_ends_with_the_cause() {
    let mut sim = Sim::of(settings(2, |config| {
        (config.output_pause_bytes, config.max_output_bytes) = (1000, 10_000);
    }));
    let (deaf, room) = (listener(&mut sim, 1, 1), sim.handle().group::<Vec<u8>>(1));
    for _ in 0..100 {
        sim.ok(room.broadcast(vec![0; 988]));
    }
    let mut expected = vec![Frame::reply(PUSH, 0, &[0; 988]); 10];
    expected.push(Frame::close(Status::Overloaded));
    assert_eq!((sim.frames(deaf), sim.is_open(deaf)), (expected, false));
}

#[test]
fn a_member_that_never_reads_is_closed_and_the_others_do_not_notice() {
    let engine = patient(2, |config| config.max_output_bytes = 1 << 20).start().unwrap();
    let (gate, room) = (listen(&engine), engine.group::<Vec<u8>>(1));
    let [mut reader, _deaf] = [1, 2].map(|id| {
        let actor = spawn(&engine, id, 0);
        let mut client = Client::login(gate, id);
        client.ask(ECHO, 1, b"");
        actor.call(join_session()).wait().unwrap();
        client
    });
    let reached_one = (0..2000).any(|round| {
        let payload = vec![round as u8; 64 << 10];
        let reached = room.broadcast(payload.clone()).wait().unwrap();
        assert!(reader.read() == Some(Frame::reply(PUSH, 0, &payload)));
        reached == 1
    });
    assert!(reached_one);
    until(|| tables(&engine).sessions == 1);
}
