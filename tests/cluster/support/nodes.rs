//! Starts the nodes of a cluster.

use super::{PATIENCE, Probe, ms, schema, until};
use waypost::cluster::{Cluster, Directory};
use waypost::{Addr, Builder, Config, Engine, Tables};

pub const SECRET: &str = "the tests' own secret";

/// A node that has yet to start. No deadline of its own passes by accident.
pub struct Node {
    pub config: Config,
    pub cluster: Cluster,
    pub builder: Builder,
}

impl Node {
    /// Has as many shards as its number, so that no two nodes agree on an id's home shard.
    pub fn new(number: u32) -> Self {
        let mut config = Config::default();
        (config.shards, config.pin, config.spin) = (number as usize, false, ms(0));
        (config.call_timeout, config.move_timeout) = (PATIENCE, PATIENCE);
        (config.shutdown_timeout, config.retry_backoff) = (PATIENCE, ms(1));
        let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), SECRET);
        (cluster.schema, config.lease, config.drain_timeout) = (schema(), PATIENCE, PATIENCE);
        Self { config, cluster, builder: Engine::builder() }
    }

    pub fn start(self) -> Engine {
        self.builder.config(self.config).cluster(self.cluster).start().unwrap()
    }

    /// Returns once `others`, the first of which hosts the directory, have all heard of this node.
    pub fn join<'a>(mut self, others: impl IntoIterator<Item = &'a Engine>) -> Engine {
        let others: Vec<_> = others.into_iter().collect();
        if let (Some(host), Directory::Host) = (others.first(), &self.cluster.directory) {
            self.cluster.directory = Directory::Join(host.link().unwrap());
        }
        let engine = self.start();
        let newest = engine.members().into_iter().max_by_key(|member| member.incarnation).unwrap();
        until(|| others.iter().all(|other| other.members().contains(&newest)));
        engine
    }
}

/// Nodes 1 to `N`. Bind them by name, so that the directory's host is dropped last.
pub fn nodes<const N: usize>() -> [Engine; N] {
    nodes_with(|_| ())
}

pub fn nodes_with<const N: usize>(mut change: impl FnMut(&mut Node)) -> [Engine; N] {
    let mut engines = Vec::new();
    for number in 1..=N as u32 {
        let mut node = Node::new(number);
        change(&mut node);
        engines.push(node.join(&engines));
    }
    engines.try_into().unwrap()
}

pub fn spawn(engine: &Engine, id: u64) -> Addr<Probe> {
    engine.spawn(id, Probe::default).wait().unwrap()
}

pub fn probe(engine: &Engine, id: u64) -> Addr<Probe> {
    engine.addr(id)
}

pub fn tables(engine: &Engine) -> Tables {
    engine.stats().unwrap().tables
}
