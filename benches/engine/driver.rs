//! Runs a benchmark's loop inside an actor, as the code that it stands for would run.

use std::time::{Duration, Instant};
use waypost::{Actor, Addr, AsyncHandler, Context, Counters, Engine, Message, Place};

/// Names for a target's place, and its shard. The driver is on shard 0.
pub const PLACES: [(&str, usize); 2] = [("same_shard", 0), ("across_shards", 1)];

/// A pinned engine with default limits, and a driver.
pub struct Rig {
    pub engine: Engine,
    driver: Addr<Driver>,
}

impl Rig {
    pub fn new(shards: usize) -> Self {
        let mut config = waypost::Config::default();
        (config.shards, config.force_pin) = (shards, true);
        let engine = Engine::builder().config(config).start().unwrap();
        let driver = engine.spawn_at(0, Place::shard(0), || Driver).wait().unwrap();
        Self { engine, driver }
    }

    pub fn spawn<A: Actor>(&self, id: u64, shard: usize, actor: A) -> Addr<A> {
        self.engine.spawn_at(id, Place::shard(shard), || actor).wait().unwrap()
    }

    pub fn run<T: Send + 'static>(&self, job: impl Future<Output = T> + Send + 'static) -> T {
        self.driver.call(Run(job)).wait().unwrap()
    }

    /// The way into the driver and back is not counted.
    pub fn time(&self, job: impl Future<Output = ()> + Send + 'static) -> Duration {
        self.run(async {
            let start = Instant::now();
            job.await;
            start.elapsed()
        })
    }

    pub fn counters(&self) -> Counters {
        self.engine.stats().unwrap().counters
    }
}

struct Driver;

impl Actor for Driver {}

struct Run<F>(F);

impl<F: Future<Output: Send> + Send + 'static> Message for Run<F> {
    type Reply = F::Output;
}

impl<F: Future<Output: Send> + Send + 'static> AsyncHandler<Run<F>> for Driver {
    async fn handle(&mut self, Run(job): Run<F>, _: &mut Context<Self>) -> F::Output {
        job.await
    }
}
