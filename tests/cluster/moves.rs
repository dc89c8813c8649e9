//! What an actor takes along to another node.

use crate::support::*;
use serde::{Deserialize, Serialize};
use waypost::cluster::Portable;
use waypost::{Actor, Context, Handler};

#[test]
fn a_mailbox_crosses_with_its_calls() {
    let [one, two, three] = nodes();
    let actor = spawn(&two, 7);
    let held = hold(actor);
    let moved = actor.migrate(Place::node(3).with_shard(2));
    let calls: Vec<_> = (0..100).map(|n| probe(&one, 7).call(Note(n))).collect();
    until(|| tables(&two).queued > 100);
    drop(held);
    moved.wait().unwrap();
    for (n, call) in (1..).zip(calls) {
        assert_eq!(call.wait(), Ok(n));
    }
    assert_eq!(inside(actor, |_, ctx| (ctx.node(), ctx.shard())), (3, 2));
    assert_eq!([&one, &two, &three].map(|node| tables(node).actors), [0, 0, 1]);
}

#[test]
fn a_single_timer_fires_once_on_the_new_node() {
    let [one, two] = nodes();
    let actor = spawn(&one, 7);
    // The move comes before the next message, however late the timer makes it.
    request_inside(actor, |ctx| {
        ctx.after(ms(50), run_job(|probe, ctx| probe.notes.push(ctx.node().into()))).unwrap();
        waypost::simulation::pending(ctx.migrate(Place::node(2)))
    });
    until(|| !notes(actor).is_empty());
    actor.migrate(Place::node(1)).wait().unwrap();
    assert_eq!(notes(probe(&two, 7)), [2]);
}

#[test]
fn a_repeating_timer_goes_on_after_each_move_until_it_is_cancelled() {
    let [one, _two, _three] = nodes();
    let actor = spawn(&one, 7);
    let timer = inside(actor, |_, ctx| ctx.every(ms(2), Note(0)).unwrap());
    for node in [2, 3, 1, 2] {
        actor.migrate(Place::node(node)).wait().unwrap();
        let before = notes(actor).len();
        until(|| notes(actor).len() > before + 2);
    }
    inside(actor, move |probe, ctx| {
        assert!(ctx.cancel(timer));
        probe.notes.clear();
        ctx.after(ms(20), Note(1)).unwrap();
    });
    until(|| !notes(actor).is_empty());
    assert_eq!(notes(actor), [1]);
}

#[test]
fn ten_mebibytes_arrive_whole() {
    let [one, _two] = nodes();
    let mut ballast = vec![0; 10 << 20];
    fastrand::Rng::with_seed(1).fill(&mut ballast);
    let (actor, ballast) = (spawn(&one, 7), Bytes::from(ballast));
    let copy = ballast.clone();
    inside(actor, |probe, _| probe.ballast = copy);
    for node in [2, 1] {
        actor.migrate(Place::node(node)).wait().unwrap();
        assert_eq!(node_of(actor), node);
        assert!(inside(actor, |probe, _| probe.ballast.clone()) == ballast);
    }
}

#[test]
fn each_later_owner_has_a_higher_epoch() {
    let [one, two] = nodes();
    let actor = spawn(&one, 7);
    let epoch = || inside(actor, |_, ctx| ctx.epoch());
    let mut epochs = vec![0, epoch()];
    for node in [2, 1, 2] {
        actor.migrate(Place::node(node)).wait().unwrap();
        epochs.push(epoch());
    }
    actor.stop().wait().unwrap();
    spawn(&two, 7);
    epochs.push(epoch());
    assert!(epochs.is_sorted_by(|a, b| a < b), "{epochs:?}");
}

#[test]
fn a_spawn_can_name_another_node() {
    let [one, _two] = nodes();
    let actor = one.spawn_at(7, Place::node(2).with_shard(1), Probe::default).wait().unwrap();
    assert_eq!(inside(actor, |_, ctx| (ctx.node(), ctx.shard())), (2, 1));
}

#[derive(Serialize, Deserialize)]
struct OldProbe(u8);

impl Actor for OldProbe {}

impl Portable for OldProbe {
    const NAME: &'static str = Probe::NAME;
    const VERSION: u32 = 0;
}

impl Handler<Note> for OldProbe {
    fn handle(&mut self, _: Note, _: &mut Context<Self>) -> u64 {
        self.0.into()
    }
}

impl From<OldProbe> for Probe {
    fn from(OldProbe(note): OldProbe) -> Self {
        Self { notes: vec![note.into()], ..Self::default() }
    }
}

#[test]
fn an_earlier_version_arrives_only_where_it_can_be_converted() {
    let [old, _strict, lenient] = nodes_with(|node| {
        node.cluster.schema = match node.cluster.node {
            1 => waypost::cluster::Schema::new().actor::<OldProbe>().message::<OldProbe, Note, _>(),
            2 => schema(),
            _ => schema().actor_from::<Probe, OldProbe>(),
        }
    });
    let actor = old.spawn(7, || OldProbe(42)).wait().unwrap();
    assert_eq!(unknown_type(actor.migrate(Place::node(2)).wait().unwrap_err()), "probe v0");
    assert_eq!(actor.call(Note(0)).wait(), Ok(42));

    let (moved, behind) = (actor.migrate(Place::node(3)), actor.call(Note(43)));
    assert_eq!((moved.wait(), behind.wait()), (Ok(()), Ok(2)));
    let upgraded = probe(&lenient, 7);
    assert_eq!(unknown_type(upgraded.migrate(Place::node(1)).wait().unwrap_err()), "probe v1");
    assert_eq!(notes(upgraded), [42, 43]);
}
