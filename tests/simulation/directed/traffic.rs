//! The protocol sends what it must and no more, and says which path a request took.

use super::stage::*;
use std::collections::BTreeMap;
use waypost::Place;
use waypost::simulation::Simulation;

/// Runs until nothing can, and lists the packets that crossed links, as `from>to packet`.
fn overhear(sim: &mut Simulation, shards: usize) -> Vec<String> {
    let mut heard = Vec::new();
    loop {
        for shard in 0..shards {
            sim.take_commands(shard, 64);
            sim.run(shard, 1024);
            sim.flush(shard, usize::MAX);
        }
        let Some((from, to)) = sim.busy_links().first().copied() else { return heard };
        heard.push(format!("{from}>{to} {:?}", sim.peek(from, to).unwrap()));
        sim.deliver(from, to);
    }
}

fn count_of(sim: &Simulation, rare_event: &str) -> u64 {
    let mut counts = BTreeMap::new();
    sim.count_rare_events(&mut counts);
    counts.get(rare_event).copied().unwrap_or(0)
}

#[test]
fn a_lookup_waits_at_the_home_shard_for_an_actor_in_mid_move() {
    let mut sim = simulate(|config| config.shards = 2);
    let spawning = sim.handle().spawn(1, Extra::default);
    let actor = outcome(&mut sim, spawning).unwrap();
    let home = usize::from(sim.tables(1).actors == 1);
    actor.migrate(Place::shard(1 - home));
    sim.take_commands(home, 64);
    sim.run(home, 100);
    actor.send(Say(7));
    sim.take_commands(home, 64);
    assert!(sim.run(home, 100) < 100, "the lookup spins");
    assert_eq!((count_of(&sim, "a lookup parked"), sim.tables(home).waits), (1, 2));
    sim.settle();
    assert_eq!(logged(), ["7"]);
}

#[test]
fn a_move_fences_only_the_links_that_the_actor_has_written() {
    let mut sim = simulate(|config| config.shards = 4);
    let spawning = sim.handle().spawn(1, Extra::default);
    let actor = outcome(&mut sim, spawning).unwrap();
    let home = (0..4).find(|&shard| sim.tables(shard).actors == 1).unwrap();
    let (written, next) = ((home + 1) % 4, (home + 2) % 4);
    let peer = spawn(&mut sim, 2, written, Extra::default());
    within(&mut sim, actor, move |_| drop(peer.send(Say(0))));
    within(&mut sim, actor, move |_| drop(peer.send(Say(0))));
    let asked = (0..4).find(|&shard| shard != home && sim.tables(shard).directory == 1);

    actor.migrate(Place::shard(next));
    let heard = overhear(&mut sim, 4);
    let fenced =
        |to| heard.iter().any(|line| line.starts_with(&format!("{home}>{to} Signal(Fence ")));
    for shard in (0..4).filter(|&shard| shard != home) {
        assert_eq!(fenced(shard), shard == written || Some(shard) == asked, "{heard:?}");
    }
    assert_eq!(sim.counters().moves, 1);
}

#[test]
fn a_request_that_bounced_counts_as_a_retry_unless_its_id_was_missing() {
    let mut sim = simulate(|config| (config.shards, config.retries) = (2, 1));
    let actor = spawn(&mut sim, 1, 0, Extra::default());
    // The watch has its shard cache the address.
    let watcher = spawn(&mut sim, 2, 0, Extra::default());
    within(&mut sim, watcher, |ctx| ctx.watch(1).unwrap());
    let client = log_in(&mut sim, 1, 0);
    let ask = |sim: &mut Simulation, count: u32| {
        write(sim, client, SAY, &(0..count).map(|rpc| (2 + rpc, 0)).collect::<Vec<_>>());
        sim.pass(20 * MS);
        assert_eq!(read(sim, client).len(), count as usize);
        let stats = sim.stats();
        (stats.forward.len(), stats.retry.len(), stats.counters.bounces)
    };
    assert_eq!(ask(&mut sim, 3), (3, 0, 0));
    within(&mut sim, actor, |ctx| drop(ctx.migrate(Place::shard(1))));
    assert_eq!(ask(&mut sim, 2), (3, 2, 1));
    assert_eq!(ask(&mut sim, 1), (4, 2, 1));
    within(&mut sim, actor, |ctx| drop(ctx.stop()));
    assert_eq!(ask(&mut sim, 1), (4, 2, 2));
    assert_eq!(sim.stats().missing.len(), 1);
}

#[test]
fn a_broadcast_counts_its_members_and_crosses_each_link_once() {
    let mut sim = simulate(|config| config.shards = 2);
    let group = sim.handle().group::<Say>(1);
    let members = [1, 2, 3, 4].map(|id| spawn(&mut sim, id, (id > 1).into(), Extra::default()));
    for member in members {
        within(&mut sim, member, move |ctx| drop(ctx.join(group)));
    }
    let shout = move || act(move |_| group.broadcast(Say(7)).then(|n| log(format!("{n:?}"))));
    members[0].send(shout());
    sim.settle();
    logged();
    members[0].send(shout());
    let heard = overhear(&mut sim, 2);
    assert_eq!(
        heard.iter().filter(|line| line.starts_with("0>")).collect::<Vec<_>>(),
        ["0>1 Fanout((3, 0))"]
    );
    let mut log = logged();
    log.sort();
    assert_eq!(log, ["7", "7", "7", "7", "Ok(4)"]);
}

#[test]
fn a_lock_is_granted_in_turn_and_a_waiter_that_gives_up_loses_only_its_own_place() {
    let mut sim = simulate(|_| ());
    let handle = sim.handle();
    let held = outcome(&mut sim, handle.lock(1));
    let wait =
        |name: &'static str| handle.lock(1).then(move |guard| log((guard.map(|_| name)).unwrap()));
    wait("first");
    let quitter = handle.lock(1);
    wait("second");
    drop(quitter);
    sim.settle();
    drop(held);
    sim.settle();
    assert_eq!((logged(), sim.tables(0).locks), (vec!["first".into(), "second".into()], 0));
    assert_eq!(count_of(&sim, "a reply to a call that has ended"), 0, "the quitter stayed in line");
}

/// Calls the actor with id 2 so many times.
struct Pester(u32);

impl waypost::Message for Pester {
    type Reply = ();
}

impl waypost::AsyncHandler<Pester> for Extra {
    async fn handle(&mut self, Pester(times): Pester, ctx: &mut waypost::Context<Self>) {
        for nth in 0..times {
            ctx.addr::<Self>(2).call(Say(nth)).await.unwrap();
        }
    }
}

#[test]
fn calls_that_are_answered_within_a_poll_still_keep_to_the_budget() {
    let mut sim = simulate(|config| config.shards = 1);
    let [caller, _] = [1, 2].map(|id| spawn(&mut sim, id, 0, Extra::default()));
    caller.send(Pester(1000));
    sim.take_commands(0, 1);
    sim.run(0, 100);
    let early = logged();
    assert!((1..=100).contains(&early.len()), "{} handlers ran", early.len());
    sim.settle();
    assert!(early.into_iter().chain(logged()).eq((0..1000).map(|nth| nth.to_string())));
}
