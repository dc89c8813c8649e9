//! One `loadgen serve --supervised` process.

use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;

use crate::serve::Figures;

/// Longer than a node's own deadlines for joining and for draining, so only a hang reaches it.
const PATIENCE: Duration = Duration::from_secs(45);
/// How `loadgen` starts the line that says why it cannot run.
const ERROR_PREFIX: &str = "loadgen: ";

/// Dropping it kills the process.
pub struct Process {
    child: Child,
    lines: Receiver<String>,
    /// Passes the log on, and returns the line that says why the process could not run.
    log: Option<JoinHandle<Option<String>>>,
}

impl Process {
    pub fn start(number: u32, mut command: Command) -> Result<Self> {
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

    pub fn read<T: DeserializeOwned>(&mut self) -> Result<T> {
        let Some(line) = self.next_line()? else {
            let status = self.child.wait()?;
            let error = self.log.take().and_then(|log| log.join().ok()?);
            bail!(error.unwrap_or_else(|| format!("it ended with {status}")));
        };
        serde_json::from_str(&line).context("it printed something unexpected")
    }

    /// An error if it has ended.
    pub fn check(&mut self) -> Result<()> {
        self.child.try_wait()?.map_or(Ok(()), |status| bail!("it ended with {status}"))
    }

    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }

    pub fn stop(&mut self) -> Result<Figures> {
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
        self.kill();
    }
}
