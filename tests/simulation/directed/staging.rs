//! A busy shard stages its one-way messages. Nothing but the speed may show it.

use super::stage::{Extra, MS, Say, act, log, logged, outcome, simulate, spawn, within};
use std::collections::BTreeMap;
use waypost::simulation::Simulation;
use waypost::{Actor, Addr, AsyncHandler, Context, Error, Handler, Message, Place};

/// Runs `script` in a handler of `actor` while another message waits, and nothing after it.
fn when_busy(
    sim: &mut Simulation,
    actor: Addr<Extra>,
    script: impl FnOnce(&mut Context<Extra>) + Send + 'static,
) {
    let bystander = spawn(sim, 99, 0, Extra::default());
    within(sim, actor, |_| ());
    actor.send(act(script));
    bystander.send(act(|_| ()));
    (0..2).for_each(|_| _ = sim.take_commands(0, usize::MAX));
    let handled = sim.counters().handled;
    while sim.counters().handled == handled {
        sim.run(0, 1);
    }
}

fn pair(sim: &mut Simulation, second: Extra) -> [Addr<Extra>; 2] {
    let pair = [spawn(sim, 1, 0, Extra::default()), spawn(sim, 2, 0, second)];
    within(sim, pair[1], |_| ());
    pair
}

#[test]
fn an_idle_target_is_served_from_the_stage() {
    let mut sim = simulate(|_| ());
    let [source, target] = pair(&mut sim, Extra::default());
    when_busy(&mut sim, source, move |_| (0..3).for_each(|n| drop(target.send(Say(n)))));
    assert_eq!(sim.tables(0).queued, 4);
    sim.settle();
    let mut events = BTreeMap::new();
    sim.count_rare_events(&mut events);
    assert_eq!(events["a message handled from the stage"], 3);
    assert_eq!((logged(), sim.tables(0).senders), (vec!["0".into(), "1".into(), "2".into()], 0));
}

#[test]
fn a_call_and_a_stop_stay_behind_it() {
    let mut sim = simulate(|_| ());
    let [source, target] = pair(&mut sim, Extra::default());
    when_busy(&mut sim, source, move |_| {
        drop((target.send(Say(0)), target.call(Say(1))));
        drop((target.send(Say(2)), target.stop()));
    });
    sim.settle();
    assert_eq!(logged(), ["0", "1", "2", "stopped: Requested"]);
}

#[test]
fn the_window_is_exact() {
    for window in [4, 9, 1024] {
        let mut sim = simulate(|config| config.window = window);
        let [source, target] = pair(&mut sim, Extra::default());
        when_busy(&mut sim, source, move |_| {
            let refused = (0..).find_map(|n| Some((n, target.try_send(Say(n)).err()?.cause)));
            assert_eq!(refused, Some((window, Error::Overloaded("window"))));
        });
        sim.settle();
        assert!(logged().into_iter().eq((0..window).map(|n| n.to_string())));
        assert_eq!(sim.counters().panics, 0);
    }
}

#[test]
fn it_keeps_its_target_from_an_idle_stop() {
    let mut sim = simulate(|_| ());
    let [source, target] = pair(&mut sim, Extra { idle_timeout: Some(MS), ..Extra::default() });
    when_busy(&mut sim, source, move |_| {
        // So that the stop is ordered while the second message is staged for a later round.
        source.send(act(move |_| drop(target.send(Say(0)))));
    });
    while sim.counters().handled < 5 {
        sim.run(0, 1);
    }
    sim.advance(MS);
    sim.fire_alarms(0);
    sim.settle();
    assert_eq!(logged(), ["0"]);
}

#[test]
fn it_arrives_before_its_source_moves_on() {
    let mut sim = simulate(|config| config.shards = 2);
    let [source, target] = pair(&mut sim, Extra::default());
    when_busy(&mut sim, source, move |ctx| {
        target.send(Say(0));
        ctx.migrate(Place::shard(1));
        source.send(act(move |ctx| {
            log(format!("on {}", ctx.shard()));
            target.send(Say(1));
        }));
    });
    sim.settle();
    let mut log = logged();
    log.retain(|line| line != "on 1");
    assert_eq!(log, ["0", "1"]);
    assert_eq!(outcome(&mut sim, source.call(act(|ctx| assert_eq!(ctx.shard(), 1)))), Ok(()));
}

#[test]
fn one_for_another_shard_waits_for_no_handler() {
    let mut sim = simulate(|config| config.shards = 2);
    let (source, far) =
        (spawn(&mut sim, 1, 0, Extra::default()), spawn(&mut sim, 2, 1, Extra::default()));
    when_busy(&mut sim, source, move |_| drop(far.send(Say(0))));
    assert_eq!(sim.tables(0).queued, 1, "only the bystander's is left");
    sim.settle();
    assert_eq!(logged(), ["0"]);
}

const ACTORS: u64 = 24;

/// Passes each note on, and checks that those of each source come in order.
#[derive(Default)]
struct Relay {
    sent: BTreeMap<u64, u32>,
    received: BTreeMap<u64, u32>,
}

/// Its source, its number among those from there, and the hops that it has left.
struct Note<const ASYNC: bool>(u64, u32, u32);

impl<const ASYNC: bool> Message for Note<ASYNC> {
    type Reply = ();
}

impl Actor for Relay {}

impl Relay {
    fn pass_on(&mut self, (from, number, hops): (u64, u32, u32), ctx: &mut Context<Self>) {
        let expected = self.received.entry(from).or_default();
        assert_eq!(std::mem::replace(expected, number + 1), number);
        let Some(hops) = hops.checked_sub(1) else { return };
        let (me, to) = (ctx.id().get(), fastrand::u64(..ACTORS));
        let sent = self.sent.entry(to).or_default();
        let (number, to) = (std::mem::replace(sent, *sent + 1), ctx.addr::<Self>(to));
        match fastrand::u32(..200) {
            0 => drop(to.call(Note::<false>(me, number, hops))),
            1..20 => drop(to.send(Note::<true>(me, number, hops))),
            _ => drop(to.send(Note::<false>(me, number, hops))),
        }
        if fastrand::u32(..400) == 0 {
            ctx.migrate(Place::shard(fastrand::usize(..ctx.engine().shards())));
        }
    }
}

impl Handler<Note<false>> for Relay {
    fn handle(&mut self, Note(from, number, hops): Note<false>, ctx: &mut Context<Self>) {
        self.pass_on((from, number, hops), ctx);
    }
}

impl AsyncHandler<Note<true>> for Relay {
    async fn handle(&mut self, Note(from, number, hops): Note<true>, ctx: &mut Context<Self>) {
        if fastrand::u32(..4) == 0 {
            ctx.sleep(MS).await;
        }
        self.pass_on((from, number, hops), ctx);
    }
}

#[test]
fn heavy_traffic_keeps_its_order() {
    const HOPS: u32 = 40;
    let mut events = BTreeMap::new();
    for seed in 0..40 {
        fastrand::seed(seed);
        let (shards, window) = (1 + seed as usize % 2, [6, 16, 1024][seed as usize % 3]);
        let mut sim = simulate(|config| {
            (config.shards, config.window, config.sender_idle) = (shards, window, MS)
        });
        let ids = || 0..ACTORS;
        ids().for_each(|id| drop(sim.handle().spawn_at(id, Place::shard(0), Relay::default)));
        sim.pass(MS);
        for number in 0..3 {
            ids().for_each(|id| {
                drop(sim.handle().addr::<Relay>(id).send(Note::<false>(ACTORS, number, HOPS)))
            });
        }
        for _ in 0..2000 {
            let (shard, other) = (fastrand::usize(..shards), fastrand::usize(..shards));
            sim.take_commands(shard, 64);
            sim.run(shard, fastrand::usize(1..20));
            sim.flush(shard, usize::MAX);
            while fastrand::u8(..8) > 0 && shard != other && sim.deliver(other, shard) {}
            sim.advance(MS / 8);
            sim.fire_alarms(shard);
        }
        sim.pass(100 * MS);
        let (counters, all) = (sim.counters(), 3 * ACTORS * u64::from(HOPS + 1));
        assert_eq!((counters.panics, counters.handled), (0, all), "seed {seed}");
        sim.count_rare_events(&mut events);
    }
    assert!(events["a message handled from the stage"] > 10_000, "{events:?}");
}
