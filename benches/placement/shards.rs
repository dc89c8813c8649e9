//! Actors that compute without end all start on the first of two shards.

use std::hint::black_box;
use std::time::{Duration, Instant};
use waypost::simulation::Simulation;
use waypost::{Actor, Builder, Config, Context, Engine, Handler, Message};

struct Worker(u64);

impl Actor for Worker {}

/// Takes some microseconds, and sends the next. Its number shows a loss or a repeat.
#[derive(Message)]
struct Work(u64);

impl Handler<Work> for Worker {
    fn handle(&mut self, Work(number): Work, ctx: &mut Context<Self>) {
        assert_eq!(number, self.0);
        self.0 += 1;
        black_box((0..2000).fold(number, |sum, step| black_box(sum).wrapping_mul(31) ^ step));
        ctx.me().send(Work(self.0));
    }
}

#[derive(Message)]
#[message(reply = usize)]
struct Where;

impl Handler<Where> for Worker {
    fn handle(&mut self, _: Where, ctx: &mut Context<Self>) -> usize {
        ctx.shard()
    }
}

fn builder(rebalance: bool) -> Builder {
    let mut config = Config::default();
    (config.shards, config.rebalance) = (2, rebalance);
    Engine::builder().config(config).activate(.., |_| Worker(0)).on_dead_letter(drop)
}

fn ids_of_first_shard(count: usize) -> Vec<u64> {
    let mut sim = Simulation::new(builder(false), 0).unwrap();
    let is_first = |&id: &u64| {
        let shard = sim.handle().addr::<Worker>(id).call(Where);
        sim.settle();
        futures_util::FutureExt::now_or_never(shard) == Some(Ok(0))
    };
    (0..).filter(is_first).take(count).collect()
}

/// The messages of each second, and the moves of all.
fn run(ids: &[u64], rebalance: bool, seconds: usize) -> (Vec<f64>, u64) {
    let engine = builder(rebalance).start().unwrap();
    ids.iter().for_each(|&id| drop(engine.addr::<Worker>(id).send(Work(0))));
    let read = || (engine.stats().unwrap().counters, Instant::now());
    let second = |_| {
        let ((before, began), (), (after, ended)) =
            (read(), std::thread::sleep(Duration::from_secs(1)), read());
        (after.handled - before.handled) as f64 / (ended - began).as_secs_f64()
    };
    let (rates, (counters, _)) = ((0..seconds).map(second).collect(), read());
    assert_eq!((counters.panics, counters.dead_letters), (0, 0));
    engine.hurry_shutdown();
    (rates, counters.moves)
}

pub fn measure(crowd: usize) -> String {
    let ids = ids_of_first_shard(crowd);
    let ((fixed, _), (rates, moves)) = (run(&ids, false, 2), run(&ids, true, 6));
    let gains: Vec<_> = rates.iter().map(|rate| format!("{:.2}", rate / fixed[1])).collect();
    format!(
        "{crowd} busy actors on one of two shards make {:.0} messages a second; with rebalancing, in each second, {} times that, by {moves} moves",
        fixed[1],
        gains.join(", "),
    )
}
