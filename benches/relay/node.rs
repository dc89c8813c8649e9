//! A node of one shard.

use crate::player;
use std::net::SocketAddr;
use std::time::Duration;
use waypost::cluster::{Cluster, Directory, Schema};
use waypost::{Config, Engine};

/// With a `host` to join it is a gate only. Without, it has the directory and the actors.
pub fn start(spin: Duration, secret: &str, host: Option<SocketAddr>) -> Engine {
    let mut config = Config::default();
    (config.shards, config.pin, config.spin) = (1, false, spin);
    let number = 1 + u32::from(host.is_some());
    let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), secret);
    cluster.schema = Schema::new().gate("echo", &player::gate());
    cluster.directory = host.map_or(Directory::Host, Directory::Join);
    cluster.hosts_actors = host.is_none();
    player::builder().config(config).cluster(cluster).start().unwrap()
}
