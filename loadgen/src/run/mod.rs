//! `loadgen run`: puts the demo world under load, checks every reply and reports the latencies.
//!
//! From the top down: [`load`] paces a [`crowd`] of [`player`]s. Each follows a [`script`] over a
//! [`session`], whose [`ledger`] matches replies to calls, while [`steps`] checks the tallies.

mod crowd;
mod findings;
mod ledger;
mod load;
mod memory;
mod nodes;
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
use findings::{Fault, PerPath};
use load::Outcome;
use nodes::Nodes;
use plan::{Layout, Plan};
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
    let summary = match (flags.target, flags.nodes) {
        (Some(target), _) => against_target(flags, target)?,
        (None, Some(nodes)) => against_own_cluster(flags, nodes)?,
        (None, None) => against_own_server(flags)?,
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
        Some(_) => Some(probe::shards(target, flags.shards, flags.nodes)?),
        None => flags.shards,
    };
    let layout = Layout { gates: vec![target], nodes: flags.nodes, shards: shards.unwrap_or(1) };
    let outcome = drive(flags, layout)?;
    Ok(Summary::new(flags, shards, outcome, None))
}

fn against_own_server(flags: &RunFlags) -> anyhow::Result<Summary> {
    let server = Server::start((Ipv4Addr::LOCALHOST, 0).into(), flags.shards, None)?;
    let shards = server.shards();
    let outcome = drive(flags, Layout { gates: vec![server.gate()], nodes: None, shards })?;
    let stats = server.stats()?;
    server.stop()?;
    let paths = PerPath {
        forward: Latency::of(&stats.forward),
        retry: Latency::of(&stats.retry),
        migration: Latency::of(&stats.migration),
    };
    Ok(Summary::new(flags, Some(shards), outcome, Some(paths)))
}

fn against_own_cluster(flags: &RunFlags, count: u32) -> anyhow::Result<Summary> {
    let cores = waypost::Config::default().shards;
    let shards = flags.shards.unwrap_or((cores / count as usize).max(1));
    let nodes = Nodes::start(count, shards, flags.etcd.as_deref())?;
    let mut outcome = drive(flags, Layout { gates: nodes.gates(), nodes: Some(count), shards })?;
    // A node that died is a finding, and must not hide what the client saw of it.
    let paths = nodes.stop().inspect_err(|error| {
        outcome.found.faults.add(Fault::Wrong, 1, format_args!("{error:#}"));
    });
    Ok(Summary::new(flags, Some(shards), outcome, paths.ok().map(|paths| paths.map(Latency::of))))
}

fn drive(flags: &RunFlags, layout: Layout) -> anyhow::Result<Outcome> {
    let crowd = Crowd::gather(Plan::new(flags, layout))?;
    load::apply(crowd, flags).context("the client's event loop failed")
}
