//! Results that other programs make. Each has a file of its own, which the page shows or links to.

use super::{read_if_there, repository, write};
use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(Clone, Copy, ValueEnum)]
pub enum Other {
    Engine,
    Instructions,
    Cluster,
    Placement,
    Sessions,
    Loadgen,
}

impl Other {
    /// Its heading, its file, and cargo's arguments.
    fn parts(self) -> [&'static str; 3] {
        match self {
            Self::Engine => [
                "Single operations",
                "engine.txt",
                "bench --bench engine -- --output-format bencher",
            ],
            Self::Instructions => {
                ["Instructions", "instructions.txt", "bench --bench instructions"]
            }
            Self::Cluster => ["Moves between nodes", "cluster.txt", "bench --bench cluster"],
            Self::Placement => ["Rebalancing", "placement.txt", "bench --bench placement"],
            Self::Sessions => ["Sessions", "sessions.txt", "bench --bench sessions"],
            Self::Loadgen => {
                ["The default load", "run.txt", "run --release -p waypost-loadgen -- run --out"]
            }
        }
    }

    pub fn run(self, out: &Path) -> Result<()> {
        let [_, file, arguments] = self.parts();
        let mut cargo = Command::new("cargo");
        cargo.args(arguments.split(' ')).current_dir(repository()).stderr(Stdio::inherit());
        if let Self::Loadgen = self {
            cargo.arg(out);
        }
        let ran = cargo.output().context("cannot run cargo")?;
        ensure!(ran.status.success(), "`cargo {arguments}` failed, so {file} is as it was");
        write(&out.join(file), &String::from_utf8_lossy(&ran.stdout))
    }
}

pub fn sections(page: &mut String, out: &Path) -> Result<()> {
    for &other in Other::value_variants() {
        let [heading, file, arguments] = other.parts();
        let Some(text) = read_if_there(&out.join(file))? else { continue };
        write!(page, "## {heading}\n\n")?;
        if let Other::Loadgen = other {
            let files = LOADGEN_FILES.iter().filter(|file| out.join(file).exists());
            let links: Vec<_> = files.map(|file| format!("[{file}]({file})")).collect();
            write!(page, "`cargo {arguments} DIR` printed [{file}]({file}) and wrote ")?;
            write!(page, "{}.\n\n", links.join(", "))?;
        } else {
            write!(page, "`cargo {arguments}` printed [{file}]({file}):\n\n```text\n")?;
            let mut lines = text.lines().filter(|line| !line.trim().is_empty());
            lines.try_for_each(|line| writeln!(page, "{line}"))?;
            write!(page, "```\n\n")?;
        }
    }
    write!(page, "## Long runs\n\n")?;
    if let Some(text) = read_if_there(&out.join("soak.json"))? {
        write!(page, "{}\n\n", soak(&text).context("cannot use soak.json")?)?;
    }
    Ok(writeln!(
        page,
        "[long-runs.md](long-runs.md) has the commands of the soak, the simulator's sweeps and the \
         fuzzers, and [simulation.md](simulation.md) the simulator's counts."
    )?)
}

const LOADGEN_FILES: [&str; 3] = ["summary.json", "latency.hlog", "latency.svg"];

fn soak(summary: &str) -> Result<String> {
    let summary: serde_json::Value = serde_json::from_str(summary)?;
    let get = |key| summary.pointer(key).and_then(|value| value.as_f64()).context(key);
    let mib = |key| get(key).map(|bytes| bytes / f64::from(1 << 20));
    Ok(format!(
        "A soak of {} s carried {} messages and {} moves, with {} faults. It had {:.1} MiB resident \
         early, and {:.1} MiB at the end ([soak.json](soak.json)).",
        get("/seconds")?,
        get("/messages")?,
        get("/moves")?,
        get("/faults")?,
        mib("/resident/early_bytes")?,
        mib("/resident/end_bytes")?,
    ))
}
