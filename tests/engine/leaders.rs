//! Actors that follow another.

use crate::support::*;

fn follow(sim: &mut Sim, follower: Addr<Probe>, leader: Addr<Probe>) -> Result<(), Error> {
    sim.wait(follower.call(task(async move |_, ctx| ctx.follow(leader).await))).unwrap()
}

fn shards<const N: usize>(sim: &mut Sim, actors: [Addr<Probe>; N]) -> [usize; N] {
    sim.settle();
    actors.map(|actor| sim.ok(actor.call(shard())))
}

#[test]
fn followers_go_with_their_leader_until_that_is_ended() {
    let mut sim = Sim::new(4);
    let [zone, other_zone] = [1, 2].map(|id| sim.spawn(id, id as usize));
    let players = [3, 4, 5, 6].map(|id| sim.spawn(id, 0));
    players.into_iter().for_each(|player| follow(&mut sim, player, zone).unwrap());
    assert_eq!(shards(&mut sim, players), [1; 4]);

    players[0].send(run(|_, ctx| ctx.unfollow()));
    sim.shift(players[1], 0);
    follow(&mut sim, players[2], other_zone).unwrap();
    sim.shift(zone, 3);
    assert_eq!(shards(&mut sim, players), [1, 0, 2, 3]);

    sim.ok(zone.stop());
    let successor = sim.spawn(1, 1);
    sim.shift(successor, 0);
    assert_eq!(shards(&mut sim, players), [1, 0, 2, 3]);
    // It follows nobody now, so it may lead.
    follow(&mut sim, players[0], players[3]).unwrap();
}

#[test]
fn no_chain_or_ring_forms() {
    let mut sim = Sim::new(2);
    let [a, b, c] = [1, 2, 3].map(|id| sim.spawn(id, id as usize % 2));
    follow(&mut sim, a, b).unwrap();
    for (follower, leader) in [(b, a), (b, c), (c, a), (c, c)] {
        assert!(matches!(follow(&mut sim, follower, leader), Err(Error::MoveFailed(_))));
    }
    let [d, e] = [4, 5].map(|id| sim.spawn(id, id as usize % 2));
    d.send(run(move |_, ctx| drop(ctx.follow(e))));
    e.send(run(move |_, ctx| drop(ctx.follow(d))));
    sim.pass(secs(1));
    assert!(sim.counters().moves <= 2);
}

#[test]
fn a_leader_is_started_on_demand_or_else_reported_missing() {
    let mut sim = Sim::of(settings(2, |_| ()).activate_named(|_| Probe::default()));
    let (player, nobody) = (sim.spawn(1, 0), sim.handle().addr(9));
    assert_eq!(follow(&mut sim, player, nobody), Err(Error::NotFound(9.into())));

    let zone = sim.handle().named::<Probe>("Meadow").unwrap();
    let plain = sim.handle().addr::<Probe>(zone.id());
    assert_eq!(sim.ok(player.call(task(async move |_, ctx| ctx.follow(zone).await))), Ok(()));
    for shard in [1, 0] {
        sim.shift(plain, shard);
        assert_eq!(shards(&mut sim, [player]), [shard]);
    }
}
