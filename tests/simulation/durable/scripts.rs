//! A node that sleeps past its lease, while another takes the id of its durable actor.

use super::memory_store::MemoryStore;
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::time::Duration;
use waypost::cluster::{Cluster, Named, Portable, Schema};
use waypost::durable::{Durable, DurableType};
use waypost::simulation::{Conditions, Network, Observation, Process};
use waypost::{Actor, Config, Context, Engine, Error, Handler, Message, Pending, Place};

const ID: u64 = 7;
const LEASE: Duration = Duration::from_millis(100);

thread_local! {
    static LOSSES: Cell<u32> = const { Cell::new(0) };
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Sum(u64);

impl Portable for Sum {
    const NAME: &'static str = "sum";
}

impl Message for Sum {
    type Reply = u64;
}

struct Adder(Durable<Sum>);

impl Actor for Adder {}

impl Named for Adder {
    const NAME: &'static str = "adder";
}

impl Handler<Sum> for Adder {
    fn handle(&mut self, Sum(more): Sum, _: &mut Context<Self>) -> u64 {
        if more > 0 {
            self.0.update(|sum| sum.0 += more);
        }
        self.0.0
    }
}

struct Scene {
    network: Network,
    store: MemoryStore,
    sleeper: Process,
    other: Process,
}

impl Scene {
    /// The actor has been loaded on the sleeper.
    fn new(seed: u64) -> Self {
        LOSSES.set(0);
        let count = |_, news: Observation| {
            LOSSES.set(LOSSES.get() + u32::from(matches!(news, Observation::ActorLost(..))));
        };
        let mut network = Network::new(seed, Conditions::FAIR, count, false);
        let store = MemoryStore::default();
        let [sleeper, other] = [1, 2].map(|node| {
            let mut cluster = Cluster::new(node, ([127, 0, 0, 1], node as u16).into(), [0; 16]);
            (cluster.schema, cluster.encrypt) = (Schema::new().message::<Adder, Sum, _>(), false);
            let mut config = Config::default();
            (config.lease, config.shards) = (LEASE, 1);
            let builder = Engine::builder().config(config).store(store.clone());
            let adders = DurableType::new(|_, sum| Adder(sum));
            network.start(builder.durable(.., adders), cluster, 1000).unwrap()
        });
        let mut scene = Self { network, store, sleeper, other };
        scene.pass(5 * LEASE);
        let there = |engine: waypost::Handle| engine.addr::<Adder>(ID).migrate(Place::node(1));
        assert_eq!(scene.add(sleeper, 0).now_or_never(), Some(Ok(0)));
        drop(scene.network.outside(sleeper, there));
        scene.pass(LEASE);
        scene
    }

    fn pass(&mut self, time: Duration) {
        let end = self.network.now() + time;
        while self.network.step(end) {}
    }

    fn add(&mut self, through: Process, more: u64) -> Pending<u64> {
        let call = self.network.outside(through, |it| it.addr::<Adder>(ID).call(Sum(more)));
        self.pass(2 * LEASE);
        call
    }

    /// Gives what the other node has read meanwhile.
    fn sleep(&mut self) -> Option<Result<u64, Error>> {
        self.network.pause(self.sleeper, None, 8 * LEASE);
        self.store.inside().is_away = false;
        self.pass(4 * LEASE);
        let read = self.add(self.other, 0).now_or_never();
        self.pass(10 * LEASE);
        read
    }
}

#[test]
fn an_old_owners_first_write_is_never_made_although_no_row_fences_it() {
    for seed in 0..8 {
        let mut scene = Scene::new(seed);
        scene.store.inside().is_away = true;
        let late = scene.add(scene.sleeper, 5);
        assert_eq!(scene.sleep(), Some(Ok(0)));
        assert_eq!(late.now_or_never(), Some(Err(Error::OutcomeUnknown)));
        assert_eq!((scene.store.contents(ID), LOSSES.get()), (None, 1));
        assert_eq!(scene.add(scene.other, 1).now_or_never(), Some(Ok(1)));
    }
}

#[test]
fn a_stale_copy_with_nothing_uncommitted_is_no_loss() {
    for seed in 0..8 {
        let mut scene = Scene::new(seed);
        assert_eq!(scene.add(scene.sleeper, 5).now_or_never(), Some(Ok(5)));
        assert_eq!(scene.sleep(), Some(Ok(5)));
        let left: u64 = scene.network.tables(scene.sleeper).map(|tables| tables.actors).sum();
        assert_eq!((left, LOSSES.get()), (0, 0));
    }
}
