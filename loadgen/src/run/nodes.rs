//! The `loadgen serve` processes on loopback that last as long as one run.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::process::Command;

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use serde::Deserialize;
use tempfile::NamedTempFile;

use super::findings::PerPath;
use super::flags::RunFlags;
use super::process::Process;
use crate::serve::{StoreAddress, TransportFlags};

/// What a run's processes are started with. Dropping it removes their secret's file.
pub struct Launcher<'a> {
    flags: &'a RunFlags,
    common: Vec<OsString>,
    /// `None` for a lone server.
    secret: Option<NamedTempFile>,
}

impl<'a> Launcher<'a> {
    pub fn new(flags: &'a RunFlags, transport: &TransportFlags) -> Result<Self> {
        let secret = flags.nodes.map(|_| secret_file()).transpose();
        let mut common = vec![format!("--shards={}", flags.shards_of_process()).into()];
        common.extend(transport.arguments());
        common.extend(flags.spread.then(|| "--spread".into()));
        common.extend(flags.store.as_ref().map(StoreAddress::argument));
        Ok(Self { flags, common, secret: secret.context("cannot write the cluster's secret")? })
    }

    /// `host` is node 1's link, once it has had one. Without etcd, that node hosts the directory.
    fn launch(&self, number: u32, host: Option<SocketAddr>) -> Result<(Process, Ready)> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--supervised"]).args(&self.common);
        if let Some(secret) = &self.secret {
            // The others wait for their host on the port that it had.
            let link = host.filter(|_| number == 1).unwrap_or(([127, 0, 0, 1], 0).into());
            command.args([format!("--node={number}"), format!("--link={link}")]);
            command.args(self.flags.lease_ms().map(|lease| format!("--lease-ms={lease}")));
            command.arg("--secret-file").arg(secret.path());
            let join = host.filter(|_| number > 1).map(|host| format!("--join={host}"));
            command.args(self.flags.etcd.as_ref().map(|urls| format!("--etcd={urls}")).or(join));
        }
        let started = Process::start(number, command)
            .and_then(|mut process| process.read().map(|ready| (process, ready)));
        started.with_context(|| format!("node {number} did not start"))
    }
}

/// Dropping it kills the processes.
pub struct Nodes {
    running: Vec<(Process, Ready)>,
    have_store: bool,
}

#[derive(Deserialize)]
struct Ready {
    gate: SocketAddr,
    link: Option<SocketAddr>,
}

impl Nodes {
    pub fn start(launcher: &Launcher) -> Result<Self> {
        let mut nodes = Self { running: Vec::new(), have_store: launcher.flags.store.is_some() };
        for number in 1..=launcher.flags.nodes.unwrap_or(1) {
            nodes.running.push(launcher.launch(number, nodes.host())?);
        }
        Ok(nodes)
    }

    fn host(&self) -> Option<SocketAddr> {
        self.running.first()?.1.link
    }

    pub fn gates(&self) -> Vec<SocketAddr> {
        self.running.iter().map(|(_, ready)| ready.gate).collect()
    }

    /// An error if one has ended.
    pub fn check(&mut self) -> Result<()> {
        self.running.iter_mut().zip(1..).try_for_each(|((process, _), number)| {
            process.check().with_context(|| format!("node {number} failed"))
        })
    }

    /// With SIGKILL.
    pub fn kill(&mut self, index: usize) {
        self.running[index].0.kill();
    }

    pub fn restart(&mut self, index: usize, launcher: &Launcher) -> Result<()> {
        self.running[index] = launcher.launch(index as u32 + 1, self.host())?;
        Ok(())
    }

    /// Stops the nodes, the directory's host last, and adds up their histograms.
    pub fn stop(mut self) -> Result<PerPath<Histogram<u64>>> {
        // As precise as the engine's own, so that each of its buckets is one of these.
        let empty = || Histogram::new(2).expect("the precision is valid");
        let mut sum = PerPath {
            forward: empty(),
            retry: empty(),
            missing: empty(),
            migration: empty(),
            commit: self.have_store.then(empty),
        };
        while let Some((mut process, _)) = self.running.pop() {
            let figures = process
                .stop()
                .with_context(|| format!("node {} failed", self.running.len() + 1))?;
            for (histogram, buckets) in [
                (&mut sum.forward, figures.forward),
                (&mut sum.retry, figures.retry),
                (&mut sum.missing, figures.missing),
                (&mut sum.migration, figures.migration),
            ]
            .into_iter()
            .chain(sum.commit.as_mut().map(|commit| (commit, figures.commit)))
            {
                buckets.into_iter().try_for_each(|(ns, count)| histogram.record_n(ns, count))?;
            }
        }
        Ok(sum)
    }
}

/// Only its owner can read it, and it is removed when dropped.
fn secret_file() -> io::Result<NamedTempFile> {
    let (mut file, mut secret) = (NamedTempFile::new()?, [0; 32]);
    getrandom::fill(&mut secret)?;
    secret.iter().try_for_each(|byte| write!(file, "{byte:02x}"))?;
    Ok(file)
}
