//! The demo world: one player for each id, behind a gate.

mod door;
mod et5;
mod messages;
mod node;
mod player;
mod routes;
mod supervised;

use crate::cli::ServeFlags;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Write;
use std::net::SocketAddr;
use waypost::cluster::Cluster;
use waypost::{Builder, Config, Engine, Stats};

pub use door::{Codec, Door};
pub use node::NodeFlags;
pub use supervised::Figures;

/// A running world.
pub struct Server {
    engine: Engine,
    gate: SocketAddr,
}

impl Server {
    /// With no `shards`, starts one for each core.
    pub fn start(door: &Door, shards: Option<usize>, cluster: Option<Cluster>) -> Result<Self> {
        let mut config = Config::default();
        config.shards = shards.unwrap_or(config.shards);
        // Nodes on loopback share a machine, and would all pin themselves to its first cores.
        config.pin = cluster.as_ref().is_none_or(|cluster| !cluster.link.ip().is_loopback());
        // Any client can create players and timers, and they outlive its session.
        config.max_actors = 1 << 20;
        config.max_per_actor = 1 << 16;
        let engine =
            cluster.into_iter().fold(Engine::builder().config(config), Builder::cluster).start()?;
        let gate = door.open(&engine)?;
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

/// Prints the ready line, and serves until SIGTERM or SIGINT.
pub fn serve(flags: &ServeFlags) -> Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot handle signals")?;
    let server = Server::start(&flags.door, flags.shards, flags.node.cluster()?)?;
    let (node, link) = (server.engine.node(), server.engine.link());
    let ready =
        serde_json::json!({"node": node, "gate": server.gate(), "link": link, "admin": null});
    writeln!(std::io::stdout(), "{ready}").context("cannot print the ready line")?;
    if flags.supervised {
        supervised::wait_and_report(&mut signals, &server)?;
    } else {
        signals.forever().next();
    }
    // A client can keep its player busy past any deadline, which is no failure of the server.
    if let Err(error) = server.stop() {
        tracing::warn!("{error}");
    }
    Ok(())
}
