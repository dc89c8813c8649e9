//! Runs each trial in a process of its own, so that none inherits another's heap, threads or cores,
//! and one that fails or hangs costs only its own figure.

use crate::figures::Round;
use anyhow::{Context, Result, bail};
use kit::{Entry, Trial};
use std::process::{Command, Stdio, exit};
use std::time::Duration;

/// One trial, in this process
#[derive(clap::Args)]
pub struct Args {
    workload: String,
    system: String,
    /// The system's first setting, if none is given
    #[arg(long)]
    setting: Option<String>,
    /// Actors, bytes or events a second; the workload's first size, if none is given
    #[arg(long)]
    size: Option<u64>,
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..=600_000))]
    millis: u64,
    #[arg(long, hide = true)]
    far_side: bool,
}

pub fn run_apart(entry: &Entry, size: u64, duration: Duration) -> Result<Round> {
    // It still names this program after a rebuild has replaced the file.
    let output = Command::new("/proc/self/exe")
        .args(["trial", entry.workload, entry.system, "--setting", &entry.setting])
        .args([format!("--size={size}"), format!("--millis={}", duration.as_millis().max(1))])
        .stdin(Stdio::null())
        .output()?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        bail!("{}; {}", output.status, errors.lines().take(4).collect::<Vec<_>>().join(" "));
    }
    serde_json::from_slice(&output.stdout).context("a figure is not a number")
}

pub fn run_here(args: &Args, entries: &[Entry]) -> Result<()> {
    let chosen = |entry: &&Entry| {
        (entry.workload, entry.system) == (&args.workload, &args.system)
            && args.setting.as_ref().is_none_or(|setting| *setting == entry.setting)
    };
    let entry = entries.iter().find(chosen).context("no such workload, system and setting")?;
    let workload = crate::workloads::Workload::named(entry.workload).expect("it has an entry");
    let size = args.size.unwrap_or(workload.sizes[0].min(entry.max_size));
    let duration = Duration::from_millis(args.millis);

    // Runtimes catch panics, and a failed check must not be lost in one.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        exit(1);
    }));
    let patience = Duration::from_secs(60) + 3 * duration + Duration::from_micros(20 * size);
    std::thread::spawn(move || {
        std::thread::sleep(patience);
        panic!("the trial has not ended after {patience:?}");
    });
    let reading = (entry.run)(&Trial { duration, size, far_side: args.far_side });
    let round: Round = reading.0.into_iter().map(|(name, value)| (name.into(), value)).collect();
    println!("{}", serde_json::to_string(&round)?);
    Ok(())
}
