//! The command line: flags, their limits, and one-line errors.

use std::fmt::Display;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{anyhow, ensure};
use clap::{Args, Parser, Subcommand};

use crate::run::{MAX_ET5_PAYLOAD_BYTES, MAX_PAYLOAD_BYTES, Scenario};
use crate::serve::{Codec, Door};

pub const MAX_SECONDS: f64 = 86_400.0;
pub const MAX_SHARDS: usize = 256;
const MAX_NODES: u32 = 16;

// Each flag is harmless at its own limit; these products are what the client's memory grows with.
const MAX_IN_FLIGHT: usize = 1 << 22;
const MAX_BUFFERED_BYTES: usize = 256 << 20;

const CLOSED_LOOP_DEPTH: usize = 16;
/// Deep enough that a short stall of the server does not hold back the schedule.
const OPEN_LOOP_DEPTH: usize = 256;

/// A demo world on Waypost, and a load generator that checks and times it.
#[derive(Parser)]
#[command(name = "loadgen", version, arg_required_else_help = false)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the demo world until SIGTERM or SIGINT
    Serve(ServeFlags),
    /// Put the demo world under load, check every reply and print the latencies
    #[command(after_help = "Exits 0 if all is well, 1 on any fault, 2 if it could not run.")]
    Run(RunFlags),
    /// Set the summaries of two runs side by side
    Compare {
        /// The first run's --out directory, or its summary.json
        a: PathBuf,
        /// The second run's
        b: PathBuf,
    },
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct ServeFlags {
    #[command(flatten)]
    pub door: Door,

    /// Shard threads, 1 to 256 [default: one per core]
    #[arg(long, value_name = "N", value_parser = within(1..=MAX_SHARDS))]
    pub shards: Option<usize>,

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
    pub node: crate::serve::NodeFlags,
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct RunFlags {
    /// What the players do
    #[arg(long, value_name = "NAME", value_enum, default_value_t = Scenario::Mixed)]
    pub scenario: Scenario,

    /// The wire that they speak
    #[arg(long, value_name = "NAME", value_enum, default_value_t = Codec::Native)]
    pub codec: Codec,

    /// How long the load lasts, 0.01 to 86400
    #[arg(long, value_name = "N", default_value_t = 5.0, value_parser = within(0.01..=MAX_SECONDS))]
    pub seconds: f64,

    /// Requests per second over all connections (open loop), 1 to 100000000 [default: closed loop]
    #[arg(long, value_name = "N", value_parser = within(1..=100_000_000_u64))]
    pub rate: Option<u64>,

    /// Connections, each with a player of its own, 1 to 10000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = within(1..=10_000_usize))]
    pub connections: usize,

    /// Requests in flight per connection, 1 to 4096; a ceiling with --rate [default: 16, or 256 with --rate]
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

    /// Client URLs of an etcd for those processes, separated by commas; needs the cargo feature `etcd`
    #[arg(long, value_name = "URL", requires = "nodes", conflicts_with = "target")]
    pub etcd: Option<String>,

    /// IP address and port of a running `loadgen serve` [default: start a server in this process]
    #[arg(long, value_name = "ADDR")]
    pub target: Option<SocketAddr>,

    /// Directory for summary.json, latency.hlog and latency.svg, created if missing
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
}

impl RunFlags {
    pub fn depth(&self) -> usize {
        self.depth.unwrap_or(if self.rate.is_some() { OPEN_LOOP_DEPTH } else { CLOSED_LOOP_DEPTH })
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

/// Reads the process's arguments. `--help` and `--version` print and exit here.
pub fn parse() -> anyhow::Result<Command> {
    let command = match CommandLine::try_parse() {
        Ok(line) => line.command,
        Err(error) if error.use_stderr() => return Err(anyhow!(one_line(&error))),
        Err(help) => help.exit(),
    };
    match &command {
        Command::Serve(flags) => flags.door.check()?,
        Command::Run(flags) => flags.check_codec().and_then(|()| flags.check_products())?,
        Command::Compare { .. } => {}
    }
    Ok(command)
}

/// Clap states the mistake in its first paragraph; the rest is usage.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

fn within<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Display + Clone,
{
    move |text| {
        let value = text.parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}
