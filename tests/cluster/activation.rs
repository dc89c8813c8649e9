//! Actors that start on demand, whichever node asks.

use crate::support::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const IDS: u64 = 100;

fn activate(node: &mut Node, made: &Arc<AtomicU64>) {
    let made = made.clone();
    node.builder = Engine::builder().activate(0..=IDS, move |_| {
        made.fetch_add(1, Relaxed);
        Probe::default()
    });
}

/// Calls every id from all nodes at once. One actor for each id gives the counts 1, 2 and 3.
fn race(engines: [&Engine; 3]) {
    let calls: Vec<_> =
        (0..IDS).map(|id| engines.map(|engine| probe(engine, id).call(Note(0)))).collect();
    for calls in calls {
        let mut counts = calls.map(|call| call.wait().unwrap());
        counts.sort();
        assert_eq!(counts, [1, 2, 3]);
    }
}

#[test]
fn three_nodes_that_race_for_an_id_start_one_actor() {
    let made = Arc::default();
    let [one, two, three] = nodes_with(|node| activate(node, &made));
    race([&one, &two, &three]);
    assert_eq!(made.load(Relaxed), IDS);
}

#[test]
fn gate_only_nodes_start_each_actor_once_and_elsewhere() {
    let made = Arc::default();
    let [one, two, three] = nodes_with(|node| {
        activate(node, &made);
        node.cluster.hosts_actors = node.cluster.node == 2;
    });
    race([&one, &two, &three]);
    assert_eq!(made.load(Relaxed), IDS);
    assert_eq!(node_of(spawn(&three, 1000)), 2);
    assert_eq!([&one, &two, &three].map(|node| tables(node).actors), [0, IDS + 1, 0]);
}

#[test]
fn a_gate_only_node_that_is_alone_says_so() {
    let made = Arc::default();
    let [gate] = nodes_with(|node| {
        activate(node, &made);
        node.cluster.hosts_actors = false;
    });
    let answer = probe(&gate, 0).call(Note(0)).wait();
    assert!(matches!(answer, Err(Error::Unavailable(_))), "{answer:?}");
    assert_eq!(made.load(Relaxed), 0);
}

#[test]
fn of_three_spawns_of_one_id_one_succeeds() {
    let [one, two, three] = nodes();
    for id in 0..IDS {
        let spawns = [&one, &two, &three].map(|engine| engine.spawn(id, Probe::default));
        let errors: Vec<_> = spawns.into_iter().filter_map(|spawn| spawn.wait().err()).collect();
        assert_eq!(errors, vec![Error::AlreadyExists(id.into()); 2]);
    }
}
