//! A fresh cluster of two nodes for each measurement.

use crate::traveller;
use std::fmt;
use std::time::Duration;
use waypost::cluster::{Cluster, Directory};
use waypost::{Config, Engine};

pub enum Backend {
    Embedded,
    Etcd(String),
}

impl Backend {
    /// Nodes 1 and 2. The first hosts an embedded directory, so it must be dropped last.
    pub fn start(&self) -> [Engine; 2] {
        let random = || format!("{:016x}", getrandom::u64().unwrap());
        let (secret, prefix) = (random() + &random(), format!("/waypost-bench-{}/", random()));
        let start = |number, embedded| {
            let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), &*secret);
            cluster.schema = traveller::schema();
            let mut config = Config::default();
            (config.shards, config.force_pin) = (1, true);
            // So that a slow move or drain is timed, and not cut short.
            config.move_timeout = config.call_timeout;
            config.drain_timeout = Duration::from_secs(600);
            cluster.directory = match self {
                Self::Embedded => embedded,
                Self::Etcd(url) => Directory::etcd([url], prefix.as_str()),
            };
            Engine::builder().config(config).cluster(cluster).start().unwrap()
        };
        let one = start(1, Directory::Host);
        let two = start(2, Directory::Join(one.link().expect("it is a node")));
        one.wait_for_member(2, Duration::from_secs(10)).expect("node 1 hears of node 2");
        [one, two]
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Embedded => "the embedded directory",
            Self::Etcd(_) => "etcd",
        })
    }
}
