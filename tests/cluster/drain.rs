//! A node that shuts down hands its actors over.

use crate::support::*;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use waypost::Actor;

#[test]
fn a_drain_spreads_the_actors_with_their_states() {
    let [one, two, three] = nodes();
    let state = |id| move || Probe { notes: vec![id], ..Probe::default() };
    let spawns: Vec<_> = (0..1000).map(|id| three.spawn(id, state(id))).collect();
    spawns.into_iter().for_each(|spawn| assert!(spawn.wait().is_ok()));
    three.shutdown().unwrap();
    (0..1000).for_each(|id| assert_eq!(notes(probe(&one, id)), [id]));
    let actors = [&one, &two].map(|node| tables(node).actors);
    assert!(actors[0] > 0 && actors[1] > 0 && actors[0] + actors[1] == 1000, "{actors:?}");
}

#[test]
fn a_rolling_restart_under_load_fails_no_call_and_loses_no_state() {
    let [gate, two, three] = nodes_with(|node| node.cluster.hosts_actors = node.cluster.node > 1);
    let actors: Vec<_> = (0..40).map(|id| spawn(&gate, id)).collect();
    let done = AtomicBool::new(false);
    let load = || {
        for n in (0..).take_while(|_| !done.load(Relaxed)) {
            let calls: Vec<_> = actors.iter().map(|actor| actor.call(Note(n))).collect();
            calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(n + 1)));
        }
    };
    std::thread::scope(|scope| {
        let restarts = scope.spawn(|| {
            let (mut next, mut other) = (two, three);
            for _ in 0..4 {
                let number = next.node();
                next.shutdown().unwrap();
                (next, other) = (other, Node::new(number).join([&gate]));
                until(|| next.members() == gate.members());
            }
            (next, other)
        });
        let load = scope.spawn(load);
        let hosts = restarts.join();
        done.store(true, Relaxed);
        load.join().unwrap();
        let (next, other) = hosts.unwrap();
        assert_eq!(tables(&next).actors + tables(&other).actors, 40);
    });
}

#[test]
fn a_client_notices_nothing_of_its_actors_drain() {
    let [one, two] = nodes();
    let actor = spawn(&two, 7);
    let mut client = Client::login(listen(&one), 7);
    until(|| inside(actor, |_, ctx| ctx.session().is_some()));
    let (draining, mut steps) = (std::thread::spawn(|| two.shutdown()), 0..);
    let mut drained = false;
    while !std::mem::replace(&mut drained, draining.is_finished()) {
        let burst: Vec<_> = steps.by_ref().take(20).collect();
        burst.iter().for_each(|&n| client.write(&step(n)));
        burst.iter().for_each(|&n| assert_eq!([client.read(), client.read()], stepped(n)));
    }
    assert_eq!(draining.join().unwrap(), Ok(()));
    assert_eq!(inside(probe(&one, 7), |probe, ctx| (ctx.node(), probe.sessions_closed)), (1, 0));
}

#[test]
fn two_nodes_that_drain_at_once_lose_no_actor() {
    let [one, two, three] = nodes();
    (0..200).for_each(|id| drop(spawn([&two, &three][id as usize % 2], id).send(Note(id))));
    (0..200).for_each(|id| until(|| notes(probe(&one, id)) == [id]));
    let drains = [two, three].map(|node| std::thread::spawn(|| node.shutdown()));
    drains.into_iter().for_each(|drain| assert_eq!(drain.join().unwrap(), Ok(())));
    assert_eq!(tables(&one).actors, 200);
    (0..200).for_each(|id| assert_eq!(notes(probe(&one, id)), [id]));
}

struct Rooted;

impl Actor for Rooted {}

#[test]
fn an_actor_that_cannot_move_stops_and_frees_its_id() {
    let [one, two] = nodes();
    two.spawn(7, || Rooted).wait().unwrap();
    let watcher = spawn(&two, 1);
    request_inside(watcher, |ctx| {
        ctx.watch(7).unwrap();
        ctx.me().migrate(Place::node(1))
    });
    two.shutdown().unwrap();
    let stops = || inside(probe(&one, 1), |probe, _| probe.stops.clone());
    until(|| !stops().is_empty());
    assert_eq!(stops(), [(ActorId::new(7), StopReason::Shutdown)]);
    assert_eq!(node_of(spawn(&one, 7)), 1);
}
