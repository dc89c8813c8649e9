//! A small game on three nodes. Players in browser tabs walk, chat, trade, and meet in guilds and
//! rooms.
//!
//! Run `cargo run --example browser`, and open the address that it prints in several tabs.

mod gate;
mod goods;
mod guild;
mod news;
mod node;
mod player;
mod room;
mod site;
#[cfg(test)]
mod tests;
mod text;
mod trade;
mod zone;

use clap::Parser;
use std::error::Error;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use tokio::net::TcpListener;
use waypost::Engine;
use waypost::cluster::{Cluster, Directory};
use waypost::durable::Sqlite;
use waypost::gate::Certificates;

#[derive(Parser)]
struct Flags {
    /// Where to serve the page, over HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8080")]
    page: SocketAddr,
    /// Where the first node's gate listens; the others take the next two ports
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8081")]
    gate: SocketAddr,
    /// What the page dials, if not those addresses, such as wss://game.example:8081
    #[arg(long, value_name = "URL")]
    gate_url: Option<String>,
    /// PEM file with the certificate chain, for wss
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// PEM file with its key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// The SQLite file with the players and guilds [default: browser.db beside this program]
    #[arg(long, value_name = "FILE")]
    store: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let flags = Flags::parse();
    let page = TcpListener::bind(flags.page).await?;
    let origin = format!("http://{}", page.local_addr()?);

    let (mut gate, mut scheme) = (gate::gate().websocket().allow_origin(&origin), "ws");
    if let (Some(cert), Some(key)) = (flags.tls_cert, flags.tls_key) {
        (gate, scheme) = (gate.tls(Certificates::from_pem_files(cert, key)?), "wss");
    }

    let store = flags.store.unwrap_or(std::env::current_exe()?.with_extension("db"));
    let nodes = start_nodes(&store)?;
    let mut urls = Vec::new();
    for (offset, node) in (0..).zip(&nodes) {
        let mut address = flags.gate;
        if address.port() != 0 {
            address.set_port(address.port().checked_add(offset).ok_or("--gate is too high")?);
        }
        urls.push(format!("{scheme}://{}", node.listen(address, gate.clone())?));
    }
    let urls = urls.join(" ");
    println!("open {origin} in several tabs; the gates are {urls}");
    println!("the store is {}", store.display());

    tokio::select! {
        served = axum::serve(page, site::site(&flags.gate_url.unwrap_or(urls))) => served?,
        signal = tokio::signal::ctrl_c() => signal?,
    }
    // The first goes last, since the others need its directory to drain.
    for node in nodes.into_iter().rev() {
        node.shutdown_async().await?;
    }
    Ok(())
}

/// In production each is a process of its own, with etcd and PostgreSQL so that any may die.
fn start_nodes(store: &Path) -> Result<Vec<Engine>, Box<dyn Error>> {
    let mut secret = [0; 32];
    getrandom::fill(&mut secret)?;
    let mut nodes = Vec::new();
    for number in 1..=3 {
        let mut cluster = Cluster::new(number, ([127, 0, 0, 1], 0).into(), secret);
        let host = nodes.first().and_then(Engine::link);
        cluster.directory = host.map_or(Directory::Host, Directory::Join);
        cluster.schema = node::schema();
        nodes.push(node::builder(cluster, Sqlite::open(store)?).start()?);
    }
    Ok(nodes)
}
