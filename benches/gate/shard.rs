//! One shard with default settings.

use crate::player;
use std::net::SocketAddr;
use waypost::Engine;

pub struct Server {
    engine: Engine,
    pub address: SocketAddr,
}

impl Server {
    pub fn start() -> Self {
        let engine = player::builder().shards(1).start().unwrap();
        let address = engine.listen("127.0.0.1:0", player::gate()).unwrap();
        Self { engine, address }
    }

    pub fn handled(&self) -> u64 {
        self.engine.stats().unwrap().counters.handled
    }
}
