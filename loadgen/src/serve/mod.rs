//! The demo world: one player for each id, behind a gate.

mod admin;
mod door;
mod et5;
mod messages;
mod node;
mod player;
mod routes;
mod saved;
mod settings;
mod supervised;

use crate::cli::ServeFlags;
use admin::Admin;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Write;
use std::net::SocketAddr;
use waypost::{Builder, Engine, Stats};

pub use door::{Codec, Door};
pub use node::NodeFlags;
pub use supervised::Figures;

/// A running world.
pub struct Server {
    engine: Engine,
    gate: SocketAddr,
}

impl Server {
    /// A lone server. With no `shards`, it starts one for each core.
    pub fn start(door: &Door, shards: Option<usize>) -> Result<Self> {
        let mut config = settings::defaults();
        config.shards = shards.unwrap_or(config.shards);
        Self::of(Engine::builder().config(config), door)
    }

    fn of(builder: Builder, door: &Door) -> Result<Self> {
        let engine = builder.start()?;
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

/// Prints the ready line, and serves until SIGTERM, SIGINT or a shard's death. A second signal hurries
/// the shutdown.
pub fn serve(flags: &ServeFlags) -> Result<()> {
    let config = settings::resolve(flags)?;
    if flags.print_config {
        return crate::print(&toml::to_string(&config)?);
    }
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot handle signals")?;
    let waiting = signals.handle();
    let builder = Engine::builder().config(config).on_shard_death(move |_, _| waiting.close());
    let builder = flags.node.cluster()?.into_iter().fold(builder, Builder::cluster);
    // Bound first, so that a port in use does not make the node join and leave again.
    let admin = flags.admin.map(Admin::bind).transpose()?;
    let server = Server::of(builder, &flags.door)?;
    let admin = admin.map(|admin| admin.serve(server.engine.handle())).transpose()?;
    let (node, link) = (server.engine.node(), server.engine.link());
    let ready =
        serde_json::json!({"node": node, "gate": server.gate(), "link": link, "admin": admin});
    writeln!(std::io::stdout(), "{ready}").context("cannot print the ready line")?;
    if flags.supervised {
        supervised::wait_and_report(&mut signals, &server)?;
    } else {
        signals.forever().next();
    }
    let engine = server.engine.handle();
    let hurry = move || signals.forever().for_each(|_| engine.hurry_shutdown());
    // Without the thread a second signal is ignored, which is no reason to stop any other way.
    std::thread::Builder::new().name("signals".into()).spawn(hurry).ok();
    server.stop()
}
