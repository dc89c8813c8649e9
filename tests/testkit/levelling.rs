//! What rebalancing does with actors that are heavy, tied, busy or pinned.

use crate::support::*;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::Duration;
use waypost::cluster::{Portable, Schema};
use waypost::testkit::{self, MemoryStore, World};
use waypost::{
    Actor, Addr, AsyncHandler, Builder, Context, DeferredHandler, Engine, Error, Message, Pending,
    Place, Responder,
};

const ZONES: u64 = 1_000_000;

#[derive(Default, Serialize, Deserialize, Portable)]
struct Player {
    #[serde(skip)]
    owed: Option<Responder<()>>,
    idle: Option<Duration>,
}

impl Actor for Player {
    fn idle_timeout(&self) -> Option<Duration> {
        self.idle
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = u32)]
enum Ask {
    Node,
    Follow(u64),
    Work,
    Reply,
}

impl AsyncHandler<Ask> for Player {
    async fn handle(&mut self, ask: Ask, ctx: &mut Context<Self>) -> u32 {
        match ask {
            Ask::Node => {}
            Ask::Follow(zone) => ctx.follow(ctx.addr::<Self>(zone)).await.unwrap(),
            Ask::Work => _ = ctx.background(std::future::pending()).unwrap(),
            Ask::Reply => self.owed.take().unwrap().send(()),
        }
        ctx.node()
    }
}

#[derive(Serialize, Deserialize, Message, Portable)]
struct Wait;

impl DeferredHandler<Wait> for Player {
    fn handle(&mut self, _: Wait, responder: Responder<()>, _: &mut Context<Self>) {
        self.owed = Some(responder);
    }
}

fn players(idle: Option<Duration>) -> Builder {
    let schema =
        Schema::new().actor::<Player>().message::<Player, Ask, _>().message::<Player, Wait, _>();
    let builder = Engine::builder().cluster(testkit::cluster(schema));
    builder.activate(..2 * ZONES, move |_| Player { owed: None, idle })
}

fn player(world: &World, id: u64) -> Addr<Player> {
    world.node(1).addr(id)
}

fn for_each<T: Send + 'static>(ids: Range<u64>, request: impl Fn(u64) -> Pending<T>) -> Vec<T> {
    let all: Vec<_> = ids.map(request).collect();
    all.into_iter().map(|pending| pending.wait().unwrap()).collect()
}

fn counts<const N: usize>(world: &World) -> [u64; N] {
    std::array::from_fn(|at| world.stats(at as u32 + 1).tables.actors)
}

/// One node, whose players follow so many zones in turn.
fn with_zones(zones: u64, crowd: u64) -> World {
    let world = World::start(1, |_| players(None));
    for_each(0..crowd, |id| player(&world, id).call(Ask::Follow(ZONES + id % zones)));
    world
}

#[test]
fn a_zone_with_more_followers_than_a_shard_moves_in_a_round_still_goes() {
    let world = with_zones(2, 4000);
    world.add_node();
    world.advance(SECOND * 8);
    assert_eq!(counts(&world), [2001, 2001]);
}

#[test]
fn the_followers_of_a_large_zone_go_by_and_by_and_no_second_zone_goes_meanwhile() {
    let world = with_zones(2, 30_000);
    world.advance(SECOND);
    let earlier = world.stats(1).counters.moves;
    world.add_node();
    world.until(|| world.stats(2).tables.actors > 0);
    world.advance(SECOND / 10);
    assert!((256..2000).contains(&counts::<2>(&world)[1]));
    world.advance(SECOND * 4);
    assert_eq!(counts(&world), [15_001, 15_001]);
    assert_eq!(world.stats(1).counters.moves - earlier, 15_001);
}

#[test]
fn a_follower_leaves_its_node_only_when_it_has_replied() {
    let world = with_zones(1, 3);
    let waiting = player(&world, 0).call(Wait);
    world.add_node();
    player(&world, ZONES).migrate(Place::node(2)).wait().unwrap();
    world.advance(SECOND * 3);
    assert_eq!(for_each(0..3, |id| player(&world, id).call(Ask::Node)), [1, 2, 2]);
    player(&world, 0).send(Ask::Reply);
    assert_eq!(waiting.wait(), Ok(()));
    world.advance(SECOND);
    assert_eq!(counts(&world), [0, 4]);
}

#[test]
fn a_zone_stays_while_a_follower_has_a_task_or_most_owe_replies() {
    let world = with_zones(3, 30);
    player(&world, 0).call(Ask::Work).wait().unwrap();
    let waiting: Vec<_> = (1..30).step_by(3).map(|id| player(&world, id).call(Wait)).collect();
    let _ = [world.add_node(), world.add_node()];
    world.advance(SECOND * 20);
    let nodes = for_each(ZONES..ZONES + 3, |id| player(&world, id).call(Ask::Node));
    assert!(nodes[..2] == [1, 1] && nodes[2] > 1, "{nodes:?}");
    assert_eq!(counts::<1>(&world), [22]);
    drop(waiting);
}

#[test]
fn a_new_node_gets_its_share_of_what_can_move() {
    let world = World::start(2, |_| players(None));
    for_each(0..180, |id| player(&world, id).migrate(Place::node(1)));
    for_each(180..300, |id| player(&world, id).call(Ask::Node));
    world.advance(SECOND * 15);
    world.add_node();
    world.advance(SECOND * 30);
    let [one, two, three] = counts(&world);
    assert!(one == 180 && two.abs_diff(three) <= 6, "{one}, {two}, {three}");
}

#[test]
fn a_silent_node_soon_gets_no_new_actors() {
    let world = World::start(3, |_| players(None));
    let mut ids = 0..;
    let mut start_some = |count| -> Vec<Pending<u32>> {
        let start = |id| (player(&world, id).call(Ask::Node), world.advance(SECOND / 50)).0;
        ids.by_ref().take(count).map(start).collect()
    };
    start_some(50);
    world.partition(1, 3, SECOND * 20);
    start_some(75);
    let nodes: Result<Vec<_>, Error> = start_some(50).into_iter().map(Pending::wait).collect();
    assert!(!nodes.unwrap().contains(&3));
}

#[test]
fn a_move_to_a_younger_node_does_not_restart_the_idle_timeout() {
    let world = World::start(1, |_| players(Some(SECOND * 60)));
    for_each(0..20, |id| player(&world, id).call(Ask::Node));
    world.advance(SECOND * 50);
    world.add_node();
    world.advance(SECOND * 5);
    assert!(counts::<2>(&world)[1] >= 8);
    world.advance(SECOND * 6);
    assert_eq!(counts(&world), [0, 0]);
}

#[test]
fn durable_actors_move_no_faster_than_they_load() {
    let store = MemoryStore::new();
    let world = World::start(1, stored(member, &store));
    let earn = |id| world.node(1).addr::<Purse>(id).call(Earn(1));
    for_each(PURSE..PURSE + 100, earn);
    world.add_node();
    store.set_away(true);
    world.advance(SECOND * 4);
    assert_eq!(counts(&world), [98, 2], "one for each shard");
    store.set_away(false);
    world.advance(SECOND * 10);
    assert!(counts::<2>(&world)[1] >= 47);
    assert_eq!(for_each(PURSE..PURSE + 100, earn), [2; 100]);
}

#[test]
fn after_rebalancing_no_message_finds_its_route_stale() {
    let world = World::start(2, member);
    let call_all = |length| {
        for (node, id) in [1, 2].into_iter().flat_map(|node| (1..100).map(move |id| (node, id))) {
            let appended = world.node(node).addr::<List>(id).call(Append(id)).wait();
            assert_eq!(appended, Ok(length + node as usize));
        }
    };
    call_all(0);
    world.add_node();
    world.advance(SECOND * 20);
    assert!(world.stats(3).tables.actors > 28);
    let bounces = || [1, 2].map(|node| world.stats(node).counters.bounces);
    let before = bounces();
    call_all(2);
    assert_eq!(bounces(), before);
}
