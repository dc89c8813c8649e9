//! Clients that roam among a cluster's gates, over every stack of layers, while their actors move, links
//! break and a gate's node dies. Each must get exactly what it would have had on one quiet connection.

#[path = "../../support/layers.rs"]
#[allow(dead_code, reason = "the engine's tests use the rest")]
mod layers;
mod scripts;
mod walker;
mod world;

use crate::dice::{below, one_in, pick};
use crate::journal;
use crate::run::Totals;
use crate::suite::{Covers, Suite};
use std::time::Duration;
use walker::Walker;
use waypost::simulation::Conditions;
use waypost::{Place, Tables};
use world::{Tally, World};

const SUITE: Suite = Suite {
    run: |seed, tracing, totals| journal::record(seed, tracing, || play(seed, totals)),
    fixed_runs: if cfg!(debug_assertions) { 60 } else { 1_000 },
    covers: Covers::Nothing,
};

#[test]
fn every_roaming_client_misses_and_repeats_nothing() {
    SUITE.check_seeds();
}

#[test]
fn roaming_gives_the_same_trace_every_time() {
    SUITE.check_determinism(0..2);
}

fn play(seed: u64, totals: &mut Totals) {
    let micros = |choices: &[u64]| Duration::from_micros(pick(choices));
    let mut world = World::new(seed, |config| {
        config.window = pick(&[2, 1024]);
        config.frames_per_turn = pick(&[1, 16]);
        config.output_pause_bytes = pick(&[100, 256 << 10]);
        config.ping_interval = micros(&[5_000, 20_000_000]);
        config.max_resume_bytes = 1 << 30;
    });
    let largest = pick(&[40, 40, 3_000, 3_000, 20_000, 300_000]);
    let mut walkers: Vec<_> =
        (0..1 + below(3)).map(|id| Walker::log_in(&mut world, id as u64, one_in(2))).collect();
    world.network.set_conditions(Conditions {
        latency: micros(&[50, 500, 2_000]),
        wake: micros(&[20, 1_000]),
        delay_odds: pick(&[0, 30]),
        delay: Duration::from_millis(20),
        cut_odds: pick(&[0, 0, 60]),
        socket_bytes: pick(&[4096, 1 << 20]),
        ..Conditions::FAIR
    });
    let pace = micros(&[100, 1_000, 8_000]);
    for _ in 0..if largest > 20_000 { 40 } else { 120 } {
        let index = below(walkers.len());
        stir(&mut world, &mut walkers[index], largest);
        world.pass(pace * below(100) as u32 / 100);
        walkers.iter_mut().for_each(|walker| walker.exchange(&mut world, one_in(2)));
    }
    world.network.set_conditions(Conditions::FAIR);
    world.until("every request is answered", |world| {
        walkers.iter_mut().for_each(|walker| walker.exchange(world, true));
        walkers.iter().all(Walker::is_done)
    });
    walkers.iter_mut().for_each(|walker| walker.leave(&mut world, totals));
    world.until("every session has gone", |world| {
        let held = |it: Tables| {
            it.sessions + it.buffer_bytes + it.anonymous_sessions + it.detached_sessions
        };
        world.nodes.iter().flat_map(|node| world.network.tables(node.0)).map(held).sum::<u64>() == 0
    });
}

fn stir(world: &mut World, walker: &mut Walker, largest: usize) {
    let (process, _) = pick(&world.nodes);
    match below(40) {
        0..22 => (0..pick(&[1, 1, 5, 20]))
            .for_each(|_| walker.step(pick(&[0, below(40), below(40), below(largest)]))),
        22..25 => walker.ping(),
        25..30 => {
            let node = below(world.nodes.len());
            walker.roam(world, node, one_in(2))
        }
        30..33 => walker.limit_reads(world, pick(&[0, 1, 100, 5_000])),
        33..36 => {
            let node = below(2);
            let place = Place::node(node as u32 + 1).with_shard(below(world.nodes[node].1));
            world
                .network
                .outside(world.nodes[0].0, |it| drop(it.addr::<Tally>(walker.id).migrate(place)));
        }
        36 => world.network.cut(one_in(4)),
        37 => world.network.stall_connections(process, Duration::from_millis(pick(&[5, 100]))),
        // The third node has no actor, and no session of its own.
        38 if world.nodes.len() == 3 && one_in(3) => {
            let (process, _) = world.nodes.remove(2);
            if one_in(2) { world.network.kill(process) } else { world.network.shut_down(process) }
        }
        _ => {}
    }
}
