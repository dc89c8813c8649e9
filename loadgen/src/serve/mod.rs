//! The demo world: one player for each id, behind a gate.

mod admin;
mod et5;
mod flags;
mod guild;
mod keeper;
mod listen;
mod messages;
mod node;
mod player;
mod routes;
mod saved;
mod server;
mod settings;
mod store;
mod supervised;
mod transport;
mod world;

use admin::Admin;
use anyhow::{Context, Result};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use std::io::Write;
use waypost::{Builder, Engine};

pub use flags::ServeFlags;
pub use listen::{Codec, ListenFlags};
pub use saved::read as read_saved;
pub use server::Server;
pub use store::StoreAddress;
pub use supervised::Figures;
pub use transport::TransportFlags;
pub use world::World;

/// Prints the ready line, and serves until SIGTERM, SIGINT or a shard's death. A second signal hurries
/// the shutdown.
pub fn serve(flags: &ServeFlags) -> Result<()> {
    let config = settings::resolve(flags)?;
    if flags.print_config {
        return crate::output::print(&toml::to_string(&config)?);
    }
    let transport = flags.transport.load()?;
    transport.reload_on_hangup()?;
    let mut signals = Signals::new([SIGTERM, SIGINT]).context("cannot handle signals")?;
    let waiting = signals.handle();
    let builder = Engine::builder().config(config).on_shard_death(move |_, _| waiting.close());
    let builder = if flags.supervised { server::expect_dead_letters(builder) } else { builder };
    let builder =
        flags.node.cluster(flags.store.is_some())?.into_iter().fold(builder, Builder::cluster);
    let world = World { store: flags.store.as_ref(), spreads: flags.spread };
    // Bound first, so that a port in use does not make the node join and leave again.
    let admin = flags.admin.map(Admin::bind).transpose()?;
    let server = Server::of(builder, &flags.listen, &transport, world)?;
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
