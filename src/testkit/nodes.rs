//! A world's nodes by their numbers, and what is changed in a builder to fit it in.

use crate::cluster::{Cluster, Directory, Schema};
use crate::simulation::{Conditions, Network, Process, Simulation};
use crate::{ActorId, Builder};
use std::fmt::Arguments;

const MAX_NODES: u32 = 1024;
/// The default of `Config::shards` depends on the machine, and a seed must not.
const SHARDS: usize = 2;

/// The settings for a node of a [`World`](super::World) whose program has none of its own. The world
/// supplies the number, the address and the directory.
pub fn cluster(schema: Schema) -> Cluster {
    Cluster { schema, ..Cluster::new(1, ([127, 0, 0, 1], 0).into(), "the secret of a test") }
}

pub(super) struct Nodes {
    pub network: Network,
    /// The latest of each node, from node 1 on.
    processes: Vec<Process>,
    in_cluster: bool,
    /// The identity of the first store.
    store: Option<u64>,
    is_traced: bool,
}

impl Nodes {
    pub fn new(seed: u64, conditions: Conditions, is_traced: bool) -> Self {
        let mut network = Network::new(seed, conditions, |_, _| (), false);
        network.is_for_users = true;
        Self { network, processes: Vec::new(), in_cluster: false, store: None, is_traced }
    }

    pub fn count(&self) -> u32 {
        self.processes.len() as u32
    }

    pub fn trace(&self, line: Arguments) {
        if self.is_traced {
            eprintln!("{:>12.6} s: {line}", self.network.now().as_secs_f64());
        }
    }

    /// `node` has ended, or is the next number.
    pub fn start(&mut self, node: u32, mut builder: Builder) -> Result<&Simulation, String> {
        let store = builder.store.as_ref().map(|store| store.identity());
        if node > MAX_NODES {
            return Err(format!("a world has at most {MAX_NODES} nodes"));
        } else if store.is_some_and(|own| own != *self.store.get_or_insert(own)) {
            return Err("it has a new store; make one outside the closure, and clone it".into());
        } else if self.processes.is_empty() {
            self.in_cluster = builder.cluster.is_some();
        }
        builder.shards.get_or_insert(SHARDS);
        let started = match builder.cluster.take() {
            Some(own) if self.in_cluster => self.network.start(builder, fit(own, node), 1000),
            None if !self.in_cluster && node == 1 => self.network.start_alone(builder),
            _ => return Err("with several nodes, each needs `Builder::cluster`".into()),
        };
        let process = started.map_err(|error| error.to_string())?;
        match self.processes.get_mut(node as usize - 1) {
            Some(earlier) => *earlier = process,
            None => self.processes.push(process),
        }
        self.trace(format_args!("node {node} starts"));
        Ok(self.network.engine(process).expect("it has just started"))
    }

    /// Those that run, with their numbers.
    pub fn running(&self) -> impl Iterator<Item = (u32, Process, &Simulation)> {
        let all = (1..).zip(&self.processes);
        all.filter_map(|(node, &process)| Some((node, process, self.network.engine(process)?)))
    }

    #[track_caller]
    pub fn get(&self, node: u32) -> (Process, &Simulation) {
        match self.running().find(|it| it.0 == node) {
            Some((_, process, engine)) => (process, engine),
            None if (1..=self.count()).contains(&node) => panic!("node {node} is not running"),
            None => panic!("there is no node {node}; the nodes are 1 to {}", self.count()),
        }
    }

    /// Whether all that are at work know each other, and `node` has taken that in.
    pub fn has_joined(&self, node: u32) -> bool {
        let (network, own) = (&self.network, self.get(node).0);
        let mut others = self.running().map(|it| it.1).filter(|&it| network.is_at_work(it));
        !self.in_cluster
            || !network.has_commands(own)
                && others.all(|other| network.knows(own, other) && network.knows(other, own))
    }

    /// The engine that has the actor. A node whose lease has ended may still have an old copy.
    pub fn owner(&self, id: ActorId) -> Option<&Simulation> {
        let members =
            self.running().filter(|it| !self.in_cluster || self.network.knows(it.1, it.1));
        let copies = members.filter_map(|(_, _, engine)| Some((engine.epoch_of(id)?, engine)));
        copies.max_by_key(|copy| copy.0).map(|copy| copy.1)
    }
}

fn fit(own: Cluster, node: u32) -> Cluster {
    Cluster {
        node,
        link: ([127, 0, 0, 1], node as u16).into(),
        advertise: None,
        advertise_name: None,
        // It would cost time, and no handler can tell.
        encrypt: false,
        directory: Directory::Host,
        ..own
    }
}
