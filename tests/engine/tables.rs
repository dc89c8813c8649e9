//! Nothing is left behind by actors and clients that come and go.

use crate::support::*;
use waypost::Tables;

#[test]
fn every_table_returns_to_its_starting_size_after_each_crowd() {
    come_and_go(3);
}

#[test]
#[ignore = "takes over a minute in a debug build"]
fn every_table_returns_to_its_starting_size_after_each_of_fifty_crowds() {
    come_and_go(50);
}

fn come_and_go(rounds: u64) {
    const CROWD: u64 = 10_000;
    let mut sim = Sim::of(settings(2, |_| ()).activate(1..=u64::MAX, |_| Probe::default()));
    let engine = sim.handle();
    sim.spawn(0, 0);
    let start = sim.sizes();
    for round in 0..rounds {
        let ids = 1 + round * CROWD..=(round + 1) * CROWD;
        let clients = ids.clone().map(|id| {
            let client = sim.open(id as usize % 2);
            sim.send(client, &request(LOGIN, 0, &id.to_le_bytes()));
            engine.addr::<Probe>(id).send(run(|_, ctx| {
                let (group, away) = (ctx.group::<u64>(ctx.id().get() % 100), 1 - ctx.shard());
                ctx.watch(0).unwrap();
                ctx.after(secs(3600), Note(0)).unwrap();
                ctx.join(group);
                ctx.migrate(Place::shard(away));
            }));
            client
        });
        let clients: Vec<_> = clients.collect();
        sim.settle();
        let Tables { actors, bindings, watches, members, .. } = sim.sizes();
        assert_eq!([actors - 1, bindings, watches / 2, members / 2], [CROWD; 4]);
        assert_eq!(sim.counters().moves, (round + 1) * CROWD);

        ids.for_each(|id| drop(engine.addr::<Probe>(id).stop()));
        clients.into_iter().for_each(|client| sim.disconnect(client));
        sim.pass(secs(100));
        assert_eq!(sim.sizes(), start, "after round {round}");
    }
}
