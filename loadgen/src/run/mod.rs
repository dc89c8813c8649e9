//! `loadgen run`: puts the demo world under load, checks every reply and reports the latencies.
//!
//! From the top down: [`load`] paces a [`crowd`] of [`player`]s. Each follows a [`script`] over a
//! [`session`], whose [`ledger`] matches replies to calls, while [`steps`] checks the tallies.

mod crowd;
mod findings;
mod ledger;
mod load;
mod memory;
mod open_files;
mod plan;
mod player;
mod probe;
mod report;
mod scenario;
mod schedule;
mod script;
mod session;
mod socket;
mod steps;
mod summary;
mod summary_file;
mod wire;

use std::io::{self, ErrorKind, Write};
use std::net::{Ipv4Addr, SocketAddr};

use anyhow::Context;

use crate::cli::RunFlags;
use crate::serve::Server;
use crowd::Crowd;
use findings::PerPath;
use load::Outcome;
use plan::Plan;
use report::Report;
pub use scenario::Scenario;
use summary::{Latency, Summary};
use summary_file::SummaryFile;
pub use wire::MAX_PAYLOAD_BYTES;

pub enum Verdict {
    Clean,
    Faulty,
}

/// An error means that the run could not be made; faults of the server are a [`Verdict`].
pub fn run(flags: &RunFlags) -> anyhow::Result<Verdict> {
    open_files::reserve(flags)?;
    let file = flags.out.as_deref().map(SummaryFile::reserve).transpose()?;
    let summary = match flags.target {
        Some(target) => against_target(flags, target)?,
        None => against_own_server(flags)?,
    };
    let printed = io::stdout().write_all(Report(&summary).to_string().as_bytes());
    if let Some(file) = file {
        file.write(&summary)?;
    }
    match printed {
        // A reader such as `head` has seen all it wants, and the verdict stands.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
        printed => printed.context("cannot print the report")?,
    }
    Ok(if summary.faults == 0 { Verdict::Clean } else { Verdict::Faulty })
}

fn against_target(flags: &RunFlags, target: SocketAddr) -> anyhow::Result<Summary> {
    // The probe moves a player, which a scenario without moves must not do.
    let shards = match flags.scenario.requests_between_moves() {
        Some(_) => Some(probe::shards(target, flags.shards)?),
        None => flags.shards,
    };
    let outcome = drive(flags, target, shards.unwrap_or(1))?;
    Ok(Summary::new(flags, shards, outcome, None))
}

fn against_own_server(flags: &RunFlags) -> anyhow::Result<Summary> {
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), flags.shards, None)?;
    let shards = server.shards();
    let outcome = drive(flags, server.gate(), shards)?;
    let stats = server.stats()?;
    server.stop()?;
    let paths = PerPath {
        forward: Latency::of(&stats.forward),
        retry: Latency::of(&stats.retry),
        migration: Latency::of(&stats.migration),
    };
    Ok(Summary::new(flags, Some(shards), outcome, Some(paths)))
}

fn drive(flags: &RunFlags, gate: SocketAddr, shards: usize) -> anyhow::Result<Outcome> {
    let crowd = Crowd::gather(Plan::new(flags, gate, shards))?;
    load::apply(crowd, flags).context("the client's event loop failed")
}
