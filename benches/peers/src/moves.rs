//! How long a move freezes its actor, and what moves do to the requests around them.

use crate::actors::{census, launch, populate};
use crate::node;
use crate::rig::{Rig, Variant};
use crate::sockets::{self, Player};
use hdrhistogram::Histogram;
use kit::far_side::{self, FarSide};
use kit::tcp::{Client, PAYLOAD_BYTES};
use kit::tokens::{GROUP, Game};
use kit::{Entry, Reading, Trial, cores};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::time::{Duration, Instant};
use waypost::cluster::{Portable, Schema};
use waypost::{Actor, Context, Engine, Handle, Handler, Message, Place};

/// The other traffic on each shard, which never lets it rest.
const CROWD: u32 = 1000;
const CROWD_TOKENS: u32 = 100;
const TRAVELLER: u64 = u32::MAX as u64;

pub fn entries() -> Vec<Entry> {
    let kinds = [("waypost", "defaults", true), ("waypost-quiet", "no other traffic", false)];
    let pair = |(system, setting, busy)| {
        [
            Entry::new("move", system, setting, move |trial| between_shards(trial, busy)),
            Entry::new("move_node", system, setting, move |trial| between_nodes(trial, busy)),
        ]
    };
    let under_load = Entry::new("moves", "waypost", "defaults", under_load);
    kinds.into_iter().flat_map(pair).chain([under_load]).collect()
}

#[derive(Serialize, Deserialize)]
struct Traveller {
    visits: u64,
}

/// Asks for the node, the shard, and the number of earlier visits.
#[derive(Serialize, Deserialize)]
struct Visit;

impl Actor for Traveller {}

impl Portable for Traveller {
    const NAME: &'static str = "traveller";
}

impl Message for Visit {
    type Reply = (u32, usize, u64);
}

impl Portable for Visit {
    const NAME: &'static str = "visit";
}

impl Handler<Visit> for Traveller {
    fn handle(&mut self, _: Visit, ctx: &mut Context<Self>) -> (u32, usize, u64) {
        self.visits += 1;
        (ctx.node(), ctx.shard(), self.visits - 1)
    }
}

/// Tokens that each stay on one shard.
struct Traffic {
    rig: Rig,
    game: Game,
    crowds: Vec<Range<u32>>,
}

impl Traffic {
    fn start(rig: Rig, busy: bool) -> Self {
        let (engine, mut game) = (rig.engine.handle(), Game::begin());
        let shards = if busy { engine.shards() } else { 0 };
        let crowds = (0..shards).map(|shard| {
            let group = engine.node() * 2 + shard as u32;
            let ids = group * GROUP..group * GROUP + CROWD;
            rig.run(populate(engine, ids.clone(), Some(shard)));
            (group, ids)
        });
        let (groups, crowds): (Vec<_>, _) = crowds.unzip();
        for group in groups {
            rig.run(launch(engine, game.deal(CROWD_TOKENS, group, CROWD)));
        }
        Self { rig, game, crowds }
    }

    /// Gives the hops.
    fn end(self) -> u64 {
        let (hops, _) = self.game.end();
        let seen = |ids| self.rig.run(census(self.rig.engine.handle(), ids));
        assert_eq!(self.crowds.into_iter().map(seen).sum::<u64>(), hops);
        hops
    }
}

fn between_shards(trial: &Trial, busy: bool) -> Reading {
    let rig = Rig::new(2);
    let traffic = Traffic::start(rig, busy);
    let reading = travel(trial, rig, [(1, 1), (1, 0)], || rig.engine.stats().unwrap().migration);
    traffic.end();
    reading
}

/// Each node has half of the cores, for all its threads.
fn between_nodes(trial: &Trial, busy: bool) -> Reading {
    let schema = Schema::new().actor::<Traveller>().message::<Traveller, Visit, _>();
    let start =
        |cluster| Rig::start(Engine::builder().config(Variant::Default.config(1)).cluster(cluster));
    let half = cores::count() / 2;
    if trial.far_side {
        cores::confine(half..2 * half);
        let rig = node::host(schema, |cluster| {
            let rig = start(cluster);
            (rig.engine, rig)
        });
        let mut traffic = None;
        far_side::serve(|question| match question {
            "begin" => {
                node::wait_for_both(rig.engine);
                traffic = Some(Traffic::start(rig, busy));
                String::new()
            }
            "end" => traffic.take().expect("it has begun").end().to_string(),
            _ => {
                let stalls = rig.engine.stats().unwrap().migration;
                let counts = stalls.iter_recorded();
                let counts = counts.map(|at| (at.value_iterated_to(), at.count_at_value()));
                serde_json::to_string(&counts.collect::<Vec<_>>()).unwrap()
            }
        });
    }
    let mut far = FarSide::start();
    cores::confine(0..half);
    let rig = start(node::guest(&mut far, schema));
    node::wait_for_both(rig.engine);
    far.ask::<String>("begin");
    let traffic = Traffic::start(rig, busy);
    let reading = travel(trial, rig, [(1, 0), (2, 0)], || {
        let mut stalls = rig.engine.stats().unwrap().migration;
        let counts: Vec<(u64, u64)> = serde_json::from_str(&far.ask::<String>("stalls")).unwrap();
        counts.into_iter().for_each(|(nanos, count)| stalls.record_n(nanos, count).unwrap());
        stalls
    });
    far.ask::<u64>("end");
    traffic.end();
    reading
}

/// Moves one actor to and fro, and calls it after each move. A stop is a node and a shard, and the
/// last is the driver's.
fn travel(
    trial: &Trial,
    rig: Rig,
    stops: [(u32, usize); 2],
    mut stalls: impl FnMut() -> Histogram<u64>,
) -> Reading {
    let spawn = rig.engine.spawn_at(TRAVELLER, Place::shard(0), || Traveller { visits: 0 });
    let traveller = spawn.wait().unwrap();
    let tour = |duration, mut visits: u64| {
        rig.run(async move {
            let began = Instant::now();
            while began.elapsed() < duration {
                for (node, shard) in stops {
                    traveller.migrate(Place::node(node).with_shard(shard)).await.unwrap();
                    assert_eq!(traveller.call(Visit).await, Ok((node, shard, visits)));
                    visits += 1;
                }
            }
            visits
        })
    };
    let unmeasured = tour(trial.warm_up(), 0);
    let before = stalls();
    let moves = tour(trial.duration, unmeasured) - unmeasured;
    let stalls = stalls() - before;
    assert_eq!(stalls.len(), moves, "a move was not timed");
    Reading::new(quantile(&stalls, 0.99))
        .and("p50_ns", quantile(&stalls, 0.5))
        .and("moves", moves as f64)
}

fn quantile(histogram: &Histogram<u64>, quantile: f64) -> f64 {
    histogram.value_at_quantile(quantile) as f64
}

const PLAYERS: u64 = 100;
const REQUESTS_PER_SECOND: u64 = 20_000;

/// An open loop against players on two shards, who make [`Trial::size`] moves a second in all.
fn under_load(trial: &Trial) -> Reading {
    let rig = Rig::start(sockets::players().config(Variant::Default.config(2)));
    let address = sockets::listen(rig.engine);
    if cores::three() {
        cores::pin(2);
    }
    let mut client =
        Client::connect(address, PLAYERS as usize, PAYLOAD_BYTES, cores::three()).unwrap();
    client.open_loop(REQUESTS_PER_SECOND, trial.warm_up()).unwrap();
    let engine = rig.engine.handle();
    for id in 0..PLAYERS {
        engine.addr::<Player>(id).migrate(Place::shard(id as usize % 2)).wait().unwrap();
    }
    client.open_loop(REQUESTS_PER_SECOND, trial.warm_up()).unwrap();

    let before = rig.engine.stats().unwrap();
    let mover = rig.begin(shuffle(engine, trial.size, trial.duration));
    let outcome = client.open_loop(REQUESTS_PER_SECOND, trial.duration).unwrap();
    let (moves, elapsed) = mover.wait().unwrap();
    let after = rig.engine.stats().unwrap();
    assert_eq!(after.counters.moves - before.counters.moves, moves);

    let (forward, retry) = (after.forward - before.forward, after.retry - before.retry);
    let reading = Reading::new(quantile(&forward, 0.99))
        .and("client_p99_ns", outcome.quantile(0.99))
        .and("moves_per_s", moves as f64 / elapsed.as_secs_f64());
    if retry.is_empty() { reading } else { reading.and("retry_p99_ns", quantile(&retry, 0.99)) }
}

/// Each millisecond, sends the players that are due to their other shard.
async fn shuffle(engine: Handle, per_second: u64, duration: Duration) -> (u64, Duration) {
    let (began, mut moves, mut under_way) = (Instant::now(), 0, Vec::new());
    while began.elapsed() < duration {
        let due = (began.elapsed().as_secs_f64() * per_second as f64) as u64;
        under_way.extend((moves..due).map(|number| {
            let (id, lap) = (number % PLAYERS, number / PLAYERS);
            engine.addr::<Player>(id).migrate(Place::shard((id + lap + 1) as usize % 2))
        }));
        moves = due;
        for moved in under_way.drain(..) {
            moved.await.unwrap();
        }
        engine.sleep(Duration::from_millis(1)).await;
    }
    (moves, began.elapsed())
}
