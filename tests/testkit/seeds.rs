//! Seeded runs: what they move, what they catch, and their replay.

use crate::support::*;
use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;
use waypost::testkit::{MemoryStore, World, for_seeds};
use waypost::{Actor, Context, Error, Handler, Message};

/// Wrongly counts on an order between two sources.
fn race(seed: u64) {
    let world = World::seeded(seed, 2, member);
    let [near, far] = [1, 2].map(|node| world.node(node).addr::<List>(1));
    near.call(Append(0)).wait().unwrap();
    far.send(Append(1));
    world.advance(Duration::from_millis(4));
    near.call(Append(2)).wait().unwrap();
    let items = world.inspect(far, |list| list.items.clone());
    assert!(items == [0, 1, 2], "out of order at {:?}", world.now());
}

#[test]
#[should_panic(expected = "to replay it")]
fn planted() {
    for_seeds(1000, race);
}

#[test]
fn a_planted_race_is_caught_and_its_seed_replays_it() {
    let run = |setting: Option<(&str, &str)>| {
        let mut test = Command::new(std::env::current_exe().unwrap());
        test.args(["--nocapture", "--exact", "seeds::planted"]);
        let output =
            test.env_remove("WAYPOST_SEED").env_remove("WAYPOST_SEEDS").envs(setting).output();
        String::from_utf8(output.unwrap().stderr).unwrap()
    };
    let verdict = |text: &str| text.lines().find(|it| it.starts_with("seed ")).map(str::to_owned);
    let search = run(None);
    let found = verdict(&search).expect(&search);
    let seed = found.split(' ').nth(1).unwrap();
    assert!(found.contains("fails: out of order at"), "{found}");
    assert!((0..20).any(|seed| std::panic::catch_unwind(|| race(seed)).is_ok()));
    assert!(search.contains(&format!("WAYPOST_SEED={seed} cargo test")), "{search}");

    let replay = run(Some(("WAYPOST_SEED", seed)));
    assert_eq!(verdict(&replay).as_ref(), Some(&found));
    assert!(replay.contains("node 2 starts") && !search.contains("node 2 starts"), "{replay}");
    assert!(run(Some(("WAYPOST_SEEDS", "0"))).contains("under no seeds"));
    assert!(run(Some(("WAYPOST_SEED", "x"))).contains("must be a whole number"));
}

#[test]
fn a_seed_gives_one_run_with_moves_that_reorder_nothing() {
    let run = |seed| {
        let world = World::seeded(seed, 3, stored(member, &MemoryStore::new()));
        let (list, purse) = (world.node(1).addr::<List>(1), world.node(2).addr::<Purse>(PURSE));
        for item in 0..20 {
            list.send(Append(item));
            assert_eq!(purse.call(Earn(1)).wait(), Ok(item + 1));
        }
        let (items, places) = world.inspect(list, |list| (list.items.clone(), list.places.clone()));
        assert_eq!(items, Vec::from_iter(0..20));
        (places, world.now(), world.random(0..1000))
    };
    let runs: Vec<_> = (0..6).map(run).collect();
    assert!((0..6).rev().all(|seed| run(seed) == runs[seed as usize]));
    assert_eq!(BTreeSet::from_iter(&runs).len(), 6);
    assert_eq!(BTreeSet::from_iter(runs.iter().flat_map(|run| &run.0)).len(), 6);
}

#[derive(Default)]
struct Local {
    moves: u32,
}

impl Actor for Local {
    fn moved(&mut self, _: &mut Context<Self>) {
        self.moves += 1;
    }

    fn move_failed(&mut self, error: Error, _: &mut Context<Self>) {
        panic!("{error}");
    }
}

#[derive(Message)]
#[message(reply = u32)]
struct Moves;

impl Handler<Moves> for Local {
    fn handle(&mut self, _: Moves, _: &mut Context<Self>) -> u32 {
        self.moves
    }
}

#[test]
fn an_actor_that_is_not_portable_moves_only_within_its_node_and_only_while_moves_are_on() {
    let world = World::seeded(1, 2, member);
    let local = world.node(1).spawn(500, Local::default).wait().unwrap();
    world.until(|| local.call(Moves).wait().unwrap() >= 10);
    world.set_moves(false);
    world.advance(SECOND);
    let counts = BTreeSet::from_iter((0..100).map(|_| local.call(Moves).wait().unwrap()));
    assert_eq!(counts.len(), 1);
}

#[test]
fn no_move_starts_an_actor_that_has_stopped() {
    for_seeds(100, |seed| {
        let world = World::seeded(seed, 2, member);
        let list = world.node(1).addr::<List>(1);
        list.call(Append(1)).wait().unwrap();
        list.stop().wait().unwrap();
        world.advance(SECOND);
        assert_eq!(world.node(1).locate(1).wait(), Err(Error::NotFound(1.into())));
    });
}
