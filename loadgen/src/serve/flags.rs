//! The flags of `loadgen serve`.

use super::listen::{Codec, ListenFlags};
use super::node::NodeFlags;
use super::store::StoreAddress;
use super::transport::TransportFlags;
use crate::limits::{MAX_SHARDS, within};
use clap::Args;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct ServeFlags {
    #[command(flatten)]
    pub listen: ListenFlags,

    #[command(flatten)]
    pub transport: TransportFlags,

    /// Shard threads, 1 to 256 [default: one per core]
    #[arg(long, value_name = "N", value_parser = within(1..=MAX_SHARDS))]
    pub shards: Option<usize>,

    /// SQLite file or postgres:// URL that makes the players durable; a URL needs the cargo feature `postgres`
    #[arg(long, value_name = "FILE|URL")]
    pub store: Option<StoreAddress>,

    /// Start each player on a lightly loaded node, and rebalance it until a Move places it
    #[arg(long)]
    pub spread: bool,

    /// IP address and port for /metrics and /health over HTTP; port 0 picks a free one
    #[arg(long, value_name = "ADDR")]
    pub admin: Option<SocketAddr>,

    /// TOML file of limits and deadlines; flags override it
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,

    /// Check the limits and deadlines that would apply, print them as TOML, and exit
    #[arg(long)]
    pub print_config: bool,

    /// Also stop when standard input closes, and first print the latencies as a line of JSON
    #[arg(long)]
    pub supervised: bool,

    #[command(flatten)]
    pub node: NodeFlags,
}

impl ServeFlags {
    pub fn check(&self) -> anyhow::Result<()> {
        self.listen.check(&self.transport)?;
        let is_native = self.listen.codec == Codec::Native;
        anyhow::ensure!(is_native || !self.spread, "--spread needs --codec native");
        self.store.iter().try_for_each(|store| store.check(is_native))
    }
}
