//! Three nodes, and actors that insist on getting their steps once and in order.

use super::layers::Stack;
use crate::dice::below;
use crate::journal;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use waypost::cluster::{Cluster, Portable, Schema};
use waypost::gate::{Bytes, Decode, Gate, Native, Refusal, Resume, ResumeToken};
use waypost::simulation::{Client, Conditions, Network, Observation, Process, VirtualGate};
use waypost::{Actor, ActorId, Config, Context, Engine, Handler, Message};

pub const LOGIN: u16 = 1;
/// Its payload starts with its number. It is pushed back, and then answered with nothing.
pub const STEP: u16 = 2;
pub const RESUMABLE: u16 = 3;
pub const RESUME: u16 = 4;

#[derive(Default, Serialize, Deserialize)]
pub struct Tally(u32);

impl Actor for Tally {}

impl Portable for Tally {
    const NAME: &'static str = "tally";
}

struct Step(Bytes);

impl Message for Step {
    type Reply = ();
}

impl Decode for Step {
    fn decode(payload: Bytes) -> Result<Self, Refusal> {
        Ok(Self(payload))
    }
}

impl Handler<Step> for Tally {
    fn handle(&mut self, Step(payload): Step, ctx: &mut Context<Self>) {
        ensure!(
            payload[..4] == self.0.to_le_bytes(),
            "step {} was due: {:?}",
            self.0,
            &payload[..4]
        );
        self.0 += 1;
        ctx.session().expect("its session never closes").push(STEP, payload);
    }
}

fn gate() -> Gate {
    Gate::new(Native)
        .login(LOGIN, async |id: u32, _| Ok((ActorId::new(id.into()), ())))
        .call::<Tally, Step, _>(STEP)
        .resumable::<(), ResumeToken>(RESUMABLE)
        .resume::<Resume, u64>(RESUME)
}

pub struct World {
    pub network: Network,
    /// With their numbers of shards.
    pub nodes: Vec<(Process, usize)>,
}

fn observe(now: Duration, news: Observation) {
    journal::set_now(now);
    match news {
        Observation::Step(line) => trace!("{line}"),
        Observation::BadInput(process, cause) => {
            ensure!(false, "{process:?} refused a peer: {cause}")
        }
        Observation::Exited(process, result) => ensure!(result.is_ok(), "{process:?}: {result:?}"),
        _ => {}
    }
}

impl World {
    pub fn new(seed: u64, change: impl FnOnce(&mut Config)) -> Self {
        let mut network = Network::new(seed, Conditions::FAIR, observe, journal::is_tracing());
        let mut config = Config::default();
        change(&mut config);
        let mut start = |node: u32| {
            let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
            cluster.schema = Schema::new().actor::<Tally>().gate("gate", &gate());
            (cluster.hosts_actors, config.shards) = (node < 3, 1 + below(3));
            let builder = Engine::builder().config(config.clone()).activate(.., |_| Tally(0));
            (network.start(builder, cluster, 1000).expect("valid settings"), config.shards)
        };
        let nodes = (1..=3).map(&mut start).collect();
        let mut world = Self { network, nodes };
        world.until("the nodes know each other", |World { network, nodes }| {
            nodes.iter().all(|one| nodes.iter().all(|other| network.knows(one.0, other.0)))
        });
        world
    }

    pub fn connect(&mut self, node: usize, stack: Stack) -> Client {
        let (gate, (process, shards)) = (VirtualGate::new(stack.apply(gate())), self.nodes[node]);
        self.network.connect(process, below(shards), gate.expect("valid routes"))
    }

    pub fn pass(&mut self, time: Duration) {
        let end = self.network.now() + time;
        let steps = (0..1_000_000).take_while(|_| !journal::has_failed() && self.network.step(end));
        ensure!(steps.count() < 1_000_000, "the nodes never come to rest");
    }

    pub fn until(&mut self, goal: &str, mut done: impl FnMut(&mut Self) -> bool) {
        let began = self.network.now();
        while !journal::has_failed() && !done(self) {
            let waited = self.network.now() - began;
            ensure!(waited < Duration::from_secs(120), "never: {goal}");
            self.pass(Duration::from_millis(1).max(waited / 50));
        }
    }
}
