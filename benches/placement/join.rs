//! A third node joins two, while calls to random actors arrive at a fixed rate. The nodes have one shard
//! each, share this process, and talk over loopback.

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use waypost::cluster::{Cluster, Directory, Portable, Schema};
use waypost::{Actor, Context, Engine, Handler, Message};

const CALLS_PER_SECOND: u32 = 5000;
/// For the calm before the join, and for the rest after it.
const WATCH: Duration = Duration::from_secs(4);
/// A census holds up each shard, and more of them would be the p99 of every part.
const CENSUS_GAP: Duration = Duration::from_secs(1);

#[derive(Default, Serialize, Deserialize, Portable)]
struct Counter(u64);

impl Actor for Counter {}

#[derive(Serialize, Deserialize, Message, Portable)]
#[message(reply = u64)]
struct Count;

impl Handler<Count> for Counter {
    fn handle(&mut self, _: Count, _: &mut Context<Self>) -> u64 {
        self.0 += 1;
        self.0
    }
}

fn start(node: u32, host: Option<&Engine>) -> Engine {
    let mut cluster = Cluster::new(node, ([127, 0, 0, 1], 0).into(), "the benchmark's own secret");
    cluster.schema = Schema::new().actor::<Counter>().message::<Counter, Count, _>();
    cluster.directory = host.and_then(Engine::link).map_or(Directory::Host, Directory::Join);
    let builder = Engine::builder().shards(1).cluster(cluster);
    builder.activate(.., |_| Counter::default()).start().unwrap()
}

struct Calls<'a> {
    engine: &'a Engine,
    /// What each actor must answer last.
    counts: Vec<u64>,
    random: fastrand::Rng,
}

impl Calls<'_> {
    /// Gives the p99, from when each call was made, and checks every answer.
    fn during(&mut self, work: impl FnOnce() + Send) -> Duration {
        let ((answer, answers), mut due) = (mpsc::channel(), Instant::now());
        std::thread::scope(|scope| {
            let work = scope.spawn(work);
            while !work.is_finished() {
                due += Duration::from_secs(1) / CALLS_PER_SECOND;
                std::thread::sleep(due.saturating_duration_since(Instant::now()));
                let id = self.random.usize(..self.counts.len());
                self.counts[id] += 1;
                let (expected, answer, sent) = (self.counts[id], answer.clone(), Instant::now());
                let report = move |count| drop(answer.send((count, expected, sent.elapsed())));
                self.engine.addr::<Counter>(id as u64).call(Count).then(report);
            }
        });
        drop(answer);
        let mut times = Histogram::<u64>::new(3).unwrap();
        for (count, expected, took) in answers {
            assert_eq!(count, Ok(expected));
            times.record(took.as_nanos() as u64).unwrap();
        }
        Duration::from_nanos(times.value_at_quantile(0.99))
    }
}

/// The actors of each node, and the moves of all.
fn census(engines: &[&Engine]) -> (Vec<u64>, u64) {
    let stats: Vec<_> = engines.iter().map(|engine| engine.stats().unwrap()).collect();
    (
        stats.iter().map(|it| it.tables.actors).collect(),
        stats.iter().map(|it| it.counters.moves).sum(),
    )
}

/// A census takes the shards some time, so every part of the run has as many.
fn observe(engines: &[&Engine], time: Duration) {
    for _ in 0..=time.div_duration_f64(CENSUS_GAP) as u32 {
        census(engines);
        std::thread::sleep(CENSUS_GAP);
    }
}

/// Until each node is within one part in `parts` of its share.
fn await_level(engines: &[&Engine], share: u64, parts: u64) {
    while census(engines).0.iter().any(|count| count.abs_diff(share) > share / parts) {
        std::thread::sleep(CENSUS_GAP);
    }
}

pub fn measure(actors: u64) -> String {
    let one = start(1, None);
    let two = start(2, Some(&one));
    for batch in Vec::from_iter(0..actors).chunks(1000) {
        let calls: Vec<_> = batch.iter().map(|&id| one.addr::<Counter>(id).call(Count)).collect();
        calls.into_iter().for_each(|call| assert_eq!(call.wait(), Ok(1)));
    }
    await_level(&[&one, &two], actors / 2, 15);
    observe(&[&one, &two], 2 * CENSUS_GAP);
    let (counts, random) = (vec![1; actors as usize], fastrand::Rng::with_seed(1));
    let mut calls = Calls { engine: &one, counts, random };
    let watch = WATCH * actors as u32 / 100_000;
    let calm = calls.during(|| observe(&[&one, &two], watch));
    let (before, earlier_moves) = census(&[&one, &two]);

    let (began, three) = (Instant::now(), start(3, Some(&one)));
    let (all, share, mut level_after) = ([&one, &two, &three], actors / 3, Duration::ZERO);
    let meanwhile = calls.during(|| {
        await_level(&all, share, 10);
        level_after = began.elapsed();
    });
    calls.during(|| observe(&all, watch));
    let (after, moves) = census(&all);
    let afterwards = calls.during(|| observe(&all, watch));
    let (late_moves, moves) = (census(&all).1 - moves, moves - earlier_moves);
    format!(
        "{before:?} became {after:?}: within 10% after {level_after:.1?}; {moves} moves, or {:.2} of a third; \
         then {late_moves}. p99 {meanwhile:.2?} meanwhile, {:.2}x the {calm:.2?} before; {afterwards:.2?} afterwards",
        moves as f64 / share as f64,
        meanwhile.as_secs_f64() / calm.as_secs_f64(),
    )
}
