//! `loadgen run`: puts the demo world under load, checks every reply and reports the latencies.
//!
//! From the top down: [`load`] paces a [`crowd`] of [`player`]s. Each follows a [`script`] over a
//! [`session`], whose [`ledger`] matches replies to calls, while [`steps`] checks the tallies.
//! [`et5`] has the player for ET's wire, and [`transport`] the layers under either wire.
//! [`crash`] has a loop of its own, since its servers come and go.

mod client;
mod crash;
mod crowd;
mod et5;
mod findings;
mod flags;
mod interval_log;
mod ledger;
mod load;
mod memory;
mod nodes;
mod open_files;
mod out_dir;
mod plan;
mod player;
mod plot;
mod probe;
mod process;
mod report;
mod resumption;
mod rhythm;
mod scenario;
mod schedule;
mod script;
mod session;
mod socket;
mod steps;
mod summary;
mod transport;
mod wire;

use std::net::SocketAddr;

use anyhow::Context;

use crate::serve::{Codec, ListenFlags, Server, World};
use crowd::Crowd;
use findings::Fault;
pub use findings::PerPath;
pub use flags::RunFlags;
use load::Outcome;
use nodes::{Launcher, Nodes};
use out_dir::OutDir;
pub use out_dir::SUMMARY_FILE;
use plan::{Layout, Plan};
use report::Report;
use scenario::Scenario;
pub use summary::FORMAT as SUMMARY_FORMAT;
use summary::{Latency, Summary};
use transport::{Dialer, OwnGate};

pub enum Verdict {
    Clean,
    Faulty,
}

/// An error means that the run could not be made; faults of the server are a [`Verdict`].
pub fn run(flags: &RunFlags) -> anyhow::Result<Verdict> {
    open_files::reserve(flags)?;
    let out = flags.out.as_deref().map(OutDir::reserve).transpose()?;
    let summary = match flags.rate_search().as_ref().map(measure).transpose()? {
        None => measure(flags)?,
        Some(search) if search.faults > 0 => search,
        Some(search) => {
            let highest = (search.counts.answered as f64 / search.seconds) as u64;
            let mut summary = measure(&flags.at_rate((highest / 2).max(1)))?;
            summary.highest_rate = Some(highest);
            summary
        }
    };
    let printed = crate::output::print(&Report(&summary).to_string());
    if let Some(out) = out {
        out.write(&summary)?;
    }
    printed?;
    Ok(if summary.faults == 0 { Verdict::Clean } else { Verdict::Faulty })
}

fn measure(flags: &RunFlags) -> anyhow::Result<Summary> {
    match (flags.target, flags.nodes) {
        _ if flags.scenario == Scenario::Crash => crash::measure(flags),
        (Some(target), _) => against_target(flags, target),
        (None, Some(nodes)) => against_own_cluster(flags, nodes),
        (None, None) => against_own_server(flags),
    }
}

fn against_target(flags: &RunFlags, target: SocketAddr) -> anyhow::Result<Summary> {
    let dialer = Dialer::for_target(&flags.transport, flags.codec, target)?;
    let (shards, assumed) = match (flags.codec, flags.scenario.requests_between_moves()) {
        (Codec::Native, Some(_)) => {
            (Some(probe::shards(target, &dialer, flags.shards, flags.nodes)?), 1)
        }
        // ET's wire cannot tell. Its transfers name a map and not a shard, so any number will do.
        (Codec::Et5, _) => (flags.shards, 2),
        // The probe moves a player, which a scenario without moves must not do.
        (Codec::Native, None) => (flags.shards, 1),
    };
    let layout =
        Layout { gates: vec![target], nodes: flags.nodes, shards: shards.unwrap_or(assumed) };
    let outcome = drive(flags, layout, dialer)?;
    Ok(Summary::new(flags, shards, outcome, None))
}

fn against_own_server(flags: &RunFlags) -> anyhow::Result<Summary> {
    let gate = OwnGate::new(&flags.transport)?;
    let listen = ListenFlags::on_loopback(flags.codec);
    let world = World { store: flags.store.as_ref(), spreads: flags.spread };
    let server = Server::start(&listen, &gate.flags.load()?, flags.shards, world)?;
    let shards = server.shards();
    let layout = Layout { gates: vec![server.gate()], nodes: None, shards };
    let outcome = drive(flags, layout, gate.into_dialer(&flags.transport, flags.codec)?)?;
    let stats = server.stats()?;
    server.stop()?;
    let paths = PerPath {
        forward: Latency::of(&stats.forward),
        retry: Latency::of(&stats.retry),
        missing: Latency::of(&stats.missing),
        migration: Latency::of(&stats.migration),
        commit: flags.store.is_some().then(|| Latency::of(&stats.commit)),
    };
    Ok(Summary::new(flags, Some(shards), outcome, Some(paths)))
}

fn against_own_cluster(flags: &RunFlags, count: u32) -> anyhow::Result<Summary> {
    let shards = flags.shards_of_process();
    let gate = OwnGate::new(&flags.transport)?;
    let nodes = Nodes::start(&Launcher::new(flags, &gate.flags)?)?;
    let layout = Layout { gates: nodes.gates(), nodes: Some(count), shards };
    let mut outcome = drive(flags, layout, gate.into_dialer(&flags.transport, flags.codec)?)?;
    // A node that died is a finding, and must not hide what the client saw of it.
    let paths = nodes.stop().inspect_err(|error| {
        outcome.found.faults.add(Fault::Wrong, 1, format_args!("{error:#}"));
    });
    Ok(Summary::new(flags, Some(shards), outcome, paths.ok().map(|paths| paths.map(Latency::of))))
}

fn drive(flags: &RunFlags, layout: Layout, dialer: Dialer) -> anyhow::Result<Outcome> {
    let plan = Plan::new(flags, layout, dialer);
    let outcome = match flags.codec {
        Codec::Native => load::apply(Crowd::<player::Player>::gather(plan)?, flags),
        Codec::Et5 => load::apply(Crowd::<et5::Player>::gather(plan)?, flags),
    };
    outcome.context("the client's event loop failed")
}
