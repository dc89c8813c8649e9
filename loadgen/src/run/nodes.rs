//! A cluster of `loadgen serve` processes on loopback, which lasts as long as one run.

use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use hdrhistogram::Histogram;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;

use super::findings::PerPath;
use crate::serve::{Figures, TransportFlags};

/// Longer than a node's own deadlines for joining and for draining, so only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(45);
/// How `loadgen` starts the line that says why it cannot run.
const ERROR_PREFIX: &str = "loadgen: ";

/// Dropping it kills the processes.
pub struct Nodes(Vec<(Process, Ready)>);

#[derive(Deserialize)]
struct Ready {
    gate: SocketAddr,
    link: SocketAddr,
}

impl Nodes {
    /// Without `etcd`, the first hosts the directory.
    pub fn start(
        count: u32,
        shards: usize,
        etcd: Option<&str>,
        transport: &TransportFlags,
    ) -> Result<Self> {
        let secret = secret_file().context("cannot write the cluster's secret")?;
        let mut nodes = Self(Vec::new());
        for number in 1..=count {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["serve", "--supervised", "--link", "127.0.0.1:0"]);
            command.args([format!("--node={number}"), format!("--shards={shards}")]);
            command.arg("--secret-file").arg(secret.path()).args(transport.arguments());
            let join = || nodes.0.first().map(|(_, host)| format!("--join={}", host.link));
            command.args(etcd.map(|urls| format!("--etcd={urls}")).or_else(join));
            let started = Process::start(number, command)
                .and_then(|mut process| process.read().map(|ready| (process, ready)));
            nodes.0.push(started.with_context(|| format!("node {number} did not start"))?);
        }
        Ok(nodes)
    }

    pub fn gates(&self) -> Vec<SocketAddr> {
        self.0.iter().map(|(_, ready)| ready.gate).collect()
    }

    /// Stops the nodes, the directory's host last, and adds up their histograms.
    pub fn stop(mut self) -> Result<PerPath<Histogram<u64>>> {
        // As precise as the engine's own, so that each of its buckets is one of these.
        let empty = || Histogram::new(2).expect("the precision is valid");
        let mut sum =
            PerPath { forward: empty(), retry: empty(), missing: empty(), migration: empty() };
        while let Some((mut process, _)) = self.0.pop() {
            let figures =
                process.stop().with_context(|| format!("node {} failed", self.0.len() + 1))?;
            for (histogram, buckets) in [
                (&mut sum.forward, figures.forward),
                (&mut sum.retry, figures.retry),
                (&mut sum.missing, figures.missing),
                (&mut sum.migration, figures.migration),
            ] {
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

struct Process {
    child: Child,
    lines: Receiver<String>,
    /// Passes the log on, and returns the line that says why the process could not run.
    log: Option<JoinHandle<Option<String>>>,
}

impl Process {
    fn start(number: u32, mut command: Command) -> Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // Out of reach of Ctrl-C, which would have all nodes drain into each other at once.
        let mut child = command.process_group(0).spawn()?;
        let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
        let stderr = BufReader::new(child.stderr.take().expect("it is piped"));
        let (pass, lines) = mpsc::channel();
        thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|l| pass.send(l)));
        let log = thread::spawn(move || {
            for line in stderr.lines().map_while(Result::ok) {
                match line.strip_prefix(ERROR_PREFIX) {
                    Some(error) => return Some(error.to_owned()),
                    None => eprintln!("node {number}: {line}"),
                }
            }
            None
        });
        Ok(Self { child, lines, log: Some(log) })
    }

    /// `None` once the process has ended.
    fn next_line(&self) -> Result<Option<String>> {
        match self.lines.recv_timeout(PATIENCE) {
            Err(RecvTimeoutError::Timeout) => bail!("it hung for {} s", PATIENCE.as_secs()),
            line => Ok(line.ok()),
        }
    }

    fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Some(line) = self.next_line()? else {
            let status = self.child.wait()?;
            let error = self.log.take().and_then(|log| log.join().ok()?);
            bail!(error.unwrap_or_else(|| format!("it ended with {status}")));
        };
        serde_json::from_str(&line).context("it printed something unexpected")
    }

    fn stop(&mut self) -> Result<Figures> {
        self.child.stdin = None;
        let figures = self.read()?;
        while self.next_line()?.is_some() {}
        let status = self.child.wait()?;
        ensure!(status.success(), "it ended with {status}");
        Ok(figures)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
