//! Where activated actors start, and how they are spread again.

use crate::support::*;
use serde::{Deserialize, Serialize};
use waypost::cluster::{PlacementRequest, Portable};
use waypost::{Actor, Context, Handler, Placement};

fn with_probes(node: &mut Node) {
    node.config.shards = 2;
    node.builder = Engine::builder().activate(..1000, |_| Probe::default());
}

fn counts<const N: usize>(engines: [&Engine; N]) -> [u64; N] {
    engines.map(|engine| tables(engine).actors)
}

fn touch(engine: &Engine, ids: std::ops::Range<u64>) {
    ids.for_each(|id| _ = probe(engine, id).call(Note(id)).wait().unwrap());
}

fn third(host: &Engine, other: &Engine, change: impl FnOnce(&mut Node)) -> Engine {
    let mut node = Node::new(3);
    change(&mut node);
    node.join([host, other])
}

#[test]
fn actors_that_one_node_asks_for_start_on_all() {
    let [one, two, three] = nodes_with(|node| {
        with_probes(node);
        node.config.rebalance = false;
    });
    touch(&one, 0..300);
    let counts = counts([&one, &two, &three]);
    assert!(counts.iter().all(|count| (60..=140).contains(count)), "{counts:?}");
}

#[test]
fn a_node_without_factories_has_them_started_where_there_are_some() {
    let [gate, host, idle] = nodes_with(|node| match node.cluster.node {
        1 => node.cluster.hosts_actors = false,
        2 => with_probes(node),
        _ => {}
    });
    touch(&gate, 0..10);
    touch(&idle, 10..20);
    assert_eq!(counts([&gate, &host, &idle]), [0, 20, 0]);
    assert_eq!(probe(&gate, 1000).call(Note(0)).wait(), Err(Error::NotFound(1000.into())));
}

#[test]
fn a_new_node_takes_its_share_and_leaves_what_was_placed_by_hand() {
    let [one, two] = nodes_with(with_probes);
    touch(&one, 0..300);
    (0..30).for_each(|id| probe(&one, id).migrate(Place::node(1)).wait().unwrap());
    spawn(&one, 999);
    let three = third(&one, &two, with_probes);
    until(|| counts([&one, &two, &three]).iter().all(|count| (91..=110).contains(count)));
    assert!((0..30).chain([999]).all(|id| node_of(probe(&two, id)) == 1));
    assert!((0..300).all(|id| probe(&three, id).call(Snapshot()).wait().unwrap().notes == [id]));
}

#[test]
fn a_policy_that_always_names_a_node_still_lets_actors_go_there() {
    let policy = |node: &mut Node| {
        with_probes(node);
        let last = |request: PlacementRequest| request.nodes.last().map(|it| it.node);
        node.builder = node.builder.clone().placement(last);
    };
    let [one, two] = nodes_with(policy);
    touch(&one, 0..60);
    let three = third(&one, &two, policy);
    until(|| tables(&three).actors >= 18);
    assert_eq!(tables(&one).actors, 0);
}

#[test]
fn a_policy_decides_for_the_actors_that_it_has_a_node_for() {
    let policy = |node: &mut Node| {
        with_probes(node);
        node.builder = node.builder.clone().placement(|request| match request.id.get() {
            0..100 => request.nodes.iter().map(|it| it.node).find(|&node| node == 2),
            100 => Some(9),
            101 => panic!("a fault in the policy"),
            _ => None,
        });
    };
    let [one, two] = nodes_with(policy);
    touch(&one, 0..200);
    let three = third(&one, &two, policy);
    until(|| tables(&three).actors >= 25);
    assert!((0..100).all(|id| node_of(probe(&one, id)) == 2));
}

#[derive(Serialize, Deserialize)]
struct Settler<const IS_LOCAL: bool>;

impl<const IS_LOCAL: bool> Actor for Settler<IS_LOCAL> {
    const PLACEMENT: Placement = if IS_LOCAL { Placement::Local } else { Placement::Once };
}

impl<const IS_LOCAL: bool> Portable for Settler<IS_LOCAL> {
    const NAME: &'static str = if IS_LOCAL { "local" } else { "once" };
}

impl<const IS_LOCAL: bool> Handler<Note> for Settler<IS_LOCAL> {
    fn handle(&mut self, _: Note, ctx: &mut Context<Self>) -> u64 {
        ctx.node().into()
    }
}

/// No message for it is in the schema.
struct Hermit;

impl Actor for Hermit {}

impl Handler<Note> for Hermit {
    fn handle(&mut self, _: Note, ctx: &mut Context<Self>) -> u64 {
        ctx.node().into()
    }
}

#[test]
fn a_type_can_opt_out_and_one_that_no_other_node_can_reach_stays_too() {
    let kinds = |node: &mut Node| {
        with_probes(node);
        node.cluster.schema = schema()
            .actor::<Settler<true>>()
            .actor::<Settler<false>>()
            .message::<Settler<true>, Note, _>()
            .message::<Settler<false>, Note, _>();
        node.builder = (node.builder.clone())
            .activate(1000..2000, |_| Settler::<false>)
            .activate(2000..3000, |_| Settler::<true>)
            .activate(3000..4000, |_| Hermit);
    };
    let [one, two] = nodes_with(kinds);
    let homes = || {
        let once =
            (1000..1040).map(|id| one.addr::<Settler<false>>(id).call(Note(0)).wait().unwrap());
        let local =
            (2000..2020).map(|id| one.addr::<Settler<true>>(id).call(Note(0)).wait().unwrap());
        let hermits = (3000..3020).map(|id| one.addr::<Hermit>(id).call(Note(0)).wait().unwrap());
        (Vec::from_iter(once), Vec::from_iter(local.chain(hermits)))
    };
    let before = homes();
    assert!(before.0.contains(&1) && before.0.contains(&2), "{before:?}");
    assert_eq!(before.1, [1; 40]);
    touch(&one, 0..200);
    let three = third(&one, &two, kinds);
    until(|| tables(&three).actors >= 80);
    assert_eq!(homes(), before);
}

#[test]
fn fresh_ids_differ_between_nodes_and_between_runs() {
    let mut all = std::collections::BTreeSet::new();
    for _ in 0..2 {
        let [one, two] = nodes();
        for engine in [&one, &two] {
            all.extend((0..5000).map(|_| engine.fresh_id().unwrap().get()));
        }
    }
    assert_eq!(all.len(), 20_000);
    assert!(all.iter().all(|id| ActorId::FRESH.contains(id)));
}
