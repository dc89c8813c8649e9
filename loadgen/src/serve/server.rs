//! An engine with the world's gate.

use super::listen::ListenFlags;
use super::settings;
use super::transport::Transport;
use super::world::World;
use anyhow::Result;
use std::net::SocketAddr;
use waypost::{Builder, Engine, Stats};

/// A running world.
pub struct Server {
    pub(super) engine: Engine,
    gate: SocketAddr,
}

impl Server {
    /// A lone server. With no `shards`, it starts one for each core.
    pub fn start(
        listen: &ListenFlags,
        transport: &Transport,
        shards: Option<usize>,
        world: World,
    ) -> Result<Self> {
        let mut config = settings::defaults(world.spreads);
        config.shards = shards.unwrap_or(config.shards);
        let builder = expect_dead_letters(Engine::builder().config(config));
        Self::of(builder, listen, transport, world)
    }

    pub(super) fn of(
        builder: Builder,
        listen: &ListenFlags,
        transport: &Transport,
        world: World,
    ) -> Result<Self> {
        let engine = world.populate(builder)?.start()?;
        let gate = listen.open(&engine, transport, world)?;
        Ok(Self { engine, gate })
    }

    pub fn gate(&self) -> SocketAddr {
        self.gate
    }

    pub fn shards(&self) -> usize {
        self.engine.shards()
    }

    pub fn stats(&self) -> Result<Stats> {
        Ok(self.engine.stats()?)
    }

    pub fn stop(self) -> Result<()> {
        Ok(self.engine.shutdown()?)
    }
}

/// A run sends to missing players on purpose, and checks the outcome itself.
pub(super) fn expect_dead_letters(builder: Builder) -> Builder {
    builder.on_dead_letter(drop)
}
