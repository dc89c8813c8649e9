//! The flags of `loadgen run`, and their limits.

use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::scenario::Scenario;
use super::transport::TransportFlags;
use super::wire::MAX_PAYLOAD_BYTES;
use crate::limits::{MAX_SHARDS, within};
use crate::serve::{Codec, StoreAddress};

pub const MAX_SECONDS: f64 = 86_400.0;
const MAX_NODES: u32 = 16;
/// With room in a frame for the fields around it.
const MAX_ET5_PAYLOAD_BYTES: usize = 65_000;

// Each flag is harmless at its own limit; these products are what the client's memory grows with.
const MAX_IN_FLIGHT: usize = 1 << 22;
const MAX_BUFFERED_BYTES: usize = 256 << 20;

const SECONDS: f64 = 5.0;
const KILLS: u64 = 20;
/// Each kill of a node costs about one lease.
const CRASH_LEASE_MS: u64 = 500;
/// Judging a tally after a node's death is a search among the Steps that were in flight.
const MAX_CRASH_DEPTH: usize = 64;

const SEARCH_SECONDS: f64 = 1.0;
const CLOSED_LOOP_DEPTH: usize = 16;
/// Deep enough that a short stall of the server does not hold back the schedule.
const OPEN_LOOP_DEPTH: usize = 256;

#[derive(Args, Clone)]
#[command(allow_negative_numbers = true)]
pub struct RunFlags {
    /// What the players do
    #[arg(long, value_name = "NAME", value_enum, default_value_t = Scenario::Mixed)]
    pub scenario: Scenario,

    /// The wire that they speak
    #[arg(long, value_name = "NAME", value_enum, default_value_t = Codec::Native)]
    pub codec: Codec,

    /// How long the load lasts, 0.01 to 86400 [default: 5]
    #[arg(long, value_name = "N", value_parser = within(0.01..=MAX_SECONDS))]
    seconds: Option<f64>,

    /// How many servers the scenario crash kills, in place of --seconds, 1 to 1000000 [default: 20]
    #[arg(long, value_name = "N", value_parser = within(1..=1_000_000_u64))]
    kills: Option<u64>,

    /// Requests per second over all connections (open loop), 1 to 100000000 [default: half of the highest, or a closed loop with --depth]
    #[arg(long, value_name = "N", value_parser = within(1..=100_000_000_u64))]
    pub rate: Option<u64>,

    /// Connections, each with a player of its own, 1 to 10000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = within(1..=10_000_usize))]
    pub connections: usize,

    /// Requests in flight per connection, 1 to 4096; a ceiling with --rate [default: 256]
    #[arg(long, value_name = "N", value_parser = within(1..=4096_usize))]
    depth: Option<usize>,

    /// Payload of each Echo, 0 to 1048576; the default makes a 64-byte frame
    #[arg(long, value_name = "BYTES", default_value_t = 52, value_parser = within(0..=MAX_PAYLOAD_BYTES))]
    pub payload: usize,

    /// Shards on each node, 1 to 256 [default: share out the cores, or ask the target]
    #[arg(long, value_name = "N", value_parser = within(1..=MAX_SHARDS))]
    pub shards: Option<usize>,

    /// Server processes to start as a cluster, or nodes that the target has, 1 to 16
    #[arg(long, value_name = "N", value_parser = within(1..=MAX_NODES))]
    pub nodes: Option<u32>,

    /// The lease of those processes, 100 to 20000 [default: 5000, or 500 in the scenario crash]
    #[arg(long, value_name = "N", requires = "nodes", conflicts_with = "target", value_parser = within(100..=20_000_u64))]
    lease_ms: Option<u64>,

    /// Client URLs of an etcd for those processes, separated by commas; needs the cargo feature `etcd`
    #[arg(long, value_name = "URL", requires = "nodes", conflicts_with = "target")]
    pub etcd: Option<String>,

    /// SQLite file or postgres:// URL that makes the players durable, or the store that the target has
    #[arg(long, value_name = "FILE|URL")]
    pub store: Option<StoreAddress>,

    /// Have the servers place and rebalance the players, or say that the target does
    #[arg(long)]
    pub spread: bool,

    /// IP address and port of a running `loadgen serve` [default: start a server in this process]
    #[arg(long, value_name = "ADDR")]
    pub target: Option<SocketAddr>,

    #[command(flatten)]
    pub transport: TransportFlags,

    /// Directory for summary.json, latency.hlog and latency.svg, created if missing
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl RunFlags {
    pub fn depth(&self) -> usize {
        self.depth.unwrap_or(if self.rate.is_some() { OPEN_LOOP_DEPTH } else { CLOSED_LOOP_DEPTH })
    }

    pub fn seconds(&self) -> f64 {
        self.seconds.unwrap_or(SECONDS)
    }

    pub fn kills(&self) -> u64 {
        self.kills.unwrap_or(KILLS)
    }

    pub fn lease_ms(&self) -> Option<u64> {
        self.lease_ms.or((self.scenario == Scenario::Crash).then_some(CRASH_LEASE_MS))
    }

    /// The shards of each server that the run starts as a process.
    pub fn shards_of_process(&self) -> usize {
        let cores = waypost::Config::default().shards;
        self.shards.unwrap_or((cores / self.nodes.unwrap_or(1) as usize).max(1))
    }

    /// The short closed loop that finds the highest rate, unless the flags set the pace.
    pub fn rate_search(&self) -> Option<Self> {
        let (depth, seconds) = (Some(CLOSED_LOOP_DEPTH), Some(self.seconds().min(SEARCH_SECONDS)));
        (self.rate.is_none() && self.depth.is_none() && self.scenario != Scenario::Crash)
            .then(|| Self { depth, seconds, ..self.clone() })
    }

    /// An open loop, no deeper than the search's if the usual depth would pass a limit.
    pub fn at_rate(&self, rate: u64) -> Self {
        let open = Self { rate: Some(rate), ..self.clone() };
        if open.check().is_ok() { open } else { Self { depth: Some(CLOSED_LOOP_DEPTH), ..open } }
    }

    pub fn check(&self) -> anyhow::Result<()> {
        self.transport.check(self.target)?;
        self.store.iter().try_for_each(|store| store.check(self.codec == Codec::Native))?;
        self.check_crash()?;
        self.check_codec().and_then(|()| self.check_products())
    }

    fn check_crash(&self) -> anyhow::Result<()> {
        if self.scenario != Scenario::Crash {
            ensure!(self.kills.is_none(), "--kills needs --scenario crash");
            return Ok(());
        }
        ensure!(self.store.is_some(), "--scenario crash needs --store");
        ensure!(
            self.target.is_none(),
            "--scenario crash kills servers of its own, and takes no --target"
        );
        ensure!(self.seconds.is_none(), "--scenario crash takes --kills in place of --seconds");
        ensure!(!self.spread, "--scenario crash places its players itself, and takes no --spread");
        ensure!(self.rate.is_none(), "--scenario crash is a closed loop, and takes no --rate");
        ensure!(self.transport.name().is_none(), "--scenario crash runs only over plain TCP");
        ensure!(
            self.depth() <= MAX_CRASH_DEPTH,
            "--depth must be at most {MAX_CRASH_DEPTH} with --scenario crash"
        );
        Ok(())
    }

    fn check_products(&self) -> anyhow::Result<()> {
        ensure!(
            self.connections * self.depth() <= MAX_IN_FLIGHT,
            "--connections times --depth must be at most {MAX_IN_FLIGHT}"
        );
        ensure!(
            self.connections.saturating_mul(self.payload) <= MAX_BUFFERED_BYTES,
            "--connections times --payload must be at most {MAX_BUFFERED_BYTES}"
        );
        let held = waypost::Config::default().max_resume_bytes;
        ensure!(
            self.scenario != Scenario::Churn || self.depth() * (self.payload + 64) <= held,
            "--depth times (--payload + 64) must be at most {held}, which a gate holds for a resume"
        );
        Ok(())
    }

    fn check_codec(&self) -> anyhow::Result<()> {
        if self.codec == Codec::Native {
            return Ok(());
        }
        ensure!(
            self.scenario != Scenario::Churn,
            "--scenario churn needs --codec native: ET's wire cannot resume a session"
        );
        ensure!(
            self.scenario != Scenario::Retry,
            "--scenario retry needs --codec native: a player of ET's demo cannot quit and return"
        );
        ensure!(!self.spread, "--spread needs --codec native");
        ensure!(
            self.nodes.is_none(),
            "--nodes needs --codec native: a unit of ET's demo moves only between shards"
        );
        ensure!(
            self.payload <= MAX_ET5_PAYLOAD_BYTES,
            "--payload must be at most {MAX_ET5_PAYLOAD_BYTES} with --codec et5"
        );
        Ok(())
    }
}
