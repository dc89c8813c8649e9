//! Busy actors that are spread over the shards of one engine.

use crate::support::*;
use std::time::Instant;
use waypost::simulation::Simulation;

/// Keeps the actor's shard busy for ever, unless something else is.
fn churn(micros: u64) -> Run<()> {
    run(move |_, ctx| {
        let began = Instant::now();
        while began.elapsed() < Duration::from_micros(micros) {}
        ctx.me().send(churn(micros));
    })
}

/// So many activated actors that have started on the first of two shards.
fn crowd(count: usize) -> (Engine, Vec<Addr<Probe>>) {
    let builder = || patient(2, |_| ()).activate(.., |_| Probe::default()).on_dead_letter(drop);
    let mut sim = Simulation::new(builder(), 0).unwrap();
    let mut is_first = |&id: &u64| {
        let mut at = sim.handle().addr::<Probe>(id).call(shard());
        sim.settle();
        peek(&mut at) == Some(Ok(0))
    };
    let engine = builder().start().unwrap();
    let actors = (0..).filter(&mut is_first).take(count).map(|id| engine.addr(id)).collect();
    (engine, actors)
}

fn on_second(actors: &[Addr<Probe>]) -> usize {
    actors.iter().map(|actor| actor.call(shard()).wait().unwrap()).sum()
}

#[test]
fn a_busy_shard_sheds_to_an_idle_one_but_not_what_must_stay() {
    let (engine, actors) = crowd(12);
    let (held, free) = actors.split_at(2);
    held[0].migrate(Place::shard(0)).wait().unwrap();
    held[1].call(run(|_, ctx| ctx.background(std::future::pending()))).wait().unwrap().unwrap();
    // The busiest go first, if they may. One is enough to make the second shard as busy as the first.
    held.iter().for_each(|actor| drop(actor.send(churn(600))));
    free.iter().for_each(|actor| drop(actor.send(churn(200))));
    until(|| on_second(free) > 0);
    assert_eq!(on_second(held), 0);
    assert!(engine.stats().unwrap().counters.rebalances > 0);
    engine.hurry_shutdown();
}

#[test]
fn leaders_are_parted_with_their_followers() {
    let (engine, actors) = crowd(8);
    let parties: Vec<_> = actors.chunks(2).collect();
    for party in &parties {
        let leader = party[0];
        party[1].call(task(async move |_, ctx| ctx.follow(leader).await)).wait().unwrap().unwrap();
        party[1].send(churn(200));
    }
    until(|| on_second(&actors) > 0 && parties.iter().all(|party| on_second(party) != 1));
    engine.hurry_shutdown();
}
