//! Shards wake when they must, and share their time.

use crate::support::*;
use waypost::Context;

#[test]
fn batches_that_reach_a_shard_as_it_parks_are_all_handled() {
    // Nothing periodic is left to hide a lost wake.
    let engine = patient(2, |config| {
        (config.spin, config.cycle_check) = (Duration::ZERO, 10 * PATIENCE);
        (config.sender_idle, config.call_timeout) = (10 * PATIENCE, 10 * PATIENCE);
    });
    let engine = engine.start().unwrap();
    std::thread::scope(|scope| {
        for id in 0..3 {
            let relay = spawn(&engine, id, id as usize % 2);
            let sink = spawn(&engine, 10 + id, (id as usize + 1) % 2);
            scope.spawn(move || {
                let (done, heard) = std::sync::mpsc::channel();
                for round in 0..1000 {
                    let done = done.clone();
                    let last = run(move |_, _| done.send(round).unwrap());
                    (0..round * 7 % 2000).for_each(|_| std::hint::spin_loop());
                    relay.send(run(move |_, _| drop(sink.send(last))));
                    assert_eq!(heard.recv_timeout(PATIENCE), Ok(round));
                }
            });
        }
    });
}

#[test]
fn more_shards_than_cores_serve_queues_sockets_and_timers() {
    let shards = (4 * std::thread::available_parallelism().unwrap().get()).clamp(70, 256);
    let engine = patient(shards, |config| config.pin = true).start().unwrap();
    let actor = spawn(&engine, 1, 0);
    let mut client = Client::login(listen(&engine), 1);
    for n in 0..shards {
        actor.migrate(Place::shard(n)).wait().unwrap();
        client.write(&step(n as u64));
        assert_eq!(client.read(), Some(stepped(n as u64)));
        let woken = actor.call(task(async |_, ctx| {
            ctx.sleep(ms(1)).await;
            ctx.shard()
        }));
        assert_eq!(woken.wait(), Ok(n));
    }
}

fn send_to_self_for_ever(_: &mut Probe, ctx: &mut Context<Probe>) {
    ctx.me().send(run(send_to_self_for_ever));
}

#[test]
fn an_actor_that_keeps_sending_to_itself_starves_nobody_and_can_move_and_stop() {
    let engine = engine(2);
    let (busy, neighbour) = (spawn(&engine, 1, 0), spawn(&engine, 2, 0));
    busy.send(run(send_to_self_for_ever));
    let mut client = Client::login(listen(&engine), 2);
    assert_eq!(client.ask(ECHO, 1, b"hi"), Frame::reply(ECHO, 1, b"hi"));
    assert_eq!(neighbour.call(task(async |_, ctx| ctx.sleep(ms(1)).await)).wait(), Ok(()));
    busy.migrate(Place::shard(1)).wait().unwrap();
    assert_eq!(busy.call(shard()).wait(), Ok(1));
    assert_eq!(busy.stop().wait(), Ok(()));
}

#[test]
fn a_neighbour_of_a_busy_actor_waits_for_only_a_few_of_its_messages() {
    let mut sim = Sim::new(1);
    let (busy, neighbour) = (sim.spawn(1, 0), sim.spawn(2, 0));
    busy.send(run(send_to_self_for_ever));
    let mut reply = neighbour.call(Note(0));
    sim.take_commands(0, 2);
    sim.run(0, 100);
    assert_eq!(peek(&mut reply), Some(Ok(1)));
}

#[test]
fn a_burst_far_larger_than_a_link_arrives_in_order() {
    let engine = patient(2, |config| config.link_backlog = 8).start().unwrap();
    let (source, target) = (spawn(&engine, 1, 0), spawn(&engine, 2, 1));
    for burst in 0..4 {
        source.send(run(move |_, _| {
            (5000 * burst..5000 * (burst + 1)).for_each(|n| drop(target.send(Note(n))));
        }));
    }
    let seen = source.call(task(async move |_, _| target.call(notes()).await));
    assert_eq!(seen.wait(), Ok(Ok(upto(20_000))));
}
