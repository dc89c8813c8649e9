//! An engine, with an actor in which a workload's loop runs.

use std::time::Duration;
use waypost::{
    Actor, Addr, AsyncHandler, Builder, Config, Context, Engine, Message, Pending, Place,
};

/// Above the ids of all other actors.
const DRIVERS: u64 = 1 << 32;

/// The defaults, or one change to them that has a row of its own.
#[derive(Clone, Copy)]
pub enum Variant {
    Default,
    Spin,
    NoSpin,
    Clear,
}

impl Variant {
    pub fn system(self) -> &'static str {
        match self {
            Self::Default => "waypost",
            Self::Spin => "waypost-spin",
            Self::NoSpin => "waypost-nospin",
            Self::Clear => "waypost-clear",
        }
    }

    pub fn setting(self) -> &'static str {
        match self {
            Self::Default => "defaults",
            Self::Spin => "spin = 1 s",
            Self::NoSpin => "spin = 0",
            Self::Clear => "links not encrypted",
        }
    }

    pub fn config(self, shards: usize) -> Config {
        let mut config = Config::default();
        // As the peers are, also with fewer threads than cores.
        (config.shards, config.force_pin) = (shards, true);
        match self {
            Self::Default | Self::Clear => {}
            Self::Spin => config.spin = Duration::from_secs(1),
            Self::NoSpin => config.spin = Duration::ZERO,
        }
        config
    }
}

/// It runs until the process ends, since stopping millions of actors would only cost time. As the
/// first engine of its process, it takes the first cores that this thread may use.
#[derive(Clone, Copy)]
pub struct Rig {
    pub engine: &'static Engine,
    driver: Addr<Driver>,
}

impl Rig {
    pub fn new(shards: usize) -> Self {
        Self::start(Engine::builder().config(Variant::Default.config(shards)))
    }

    pub fn start(builder: Builder) -> Self {
        let engine = start(builder);
        let driver =
            engine.spawn_at(DRIVERS + u64::from(engine.node()), Place::shard(0), || Driver);
        Self { engine, driver: driver.wait().unwrap() }
    }

    /// Starts `job` in an actor on the first shard.
    pub fn begin<T: Send + 'static>(
        &self,
        job: impl Future<Output = T> + Send + 'static,
    ) -> Pending<T> {
        self.driver.call(Run(job)).timeout(Duration::from_secs(3600))
    }

    pub fn run<T: Send + 'static>(&self, job: impl Future<Output = T> + Send + 'static) -> T {
        self.begin(job).wait().unwrap()
    }
}

pub fn start(builder: Builder) -> &'static Engine {
    let builder = builder.on_dead_letter(|letter| panic!("a message was lost: {letter:?}"));
    Box::leak(Box::new(builder.start().unwrap()))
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
