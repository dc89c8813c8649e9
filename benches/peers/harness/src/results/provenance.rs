//! Where, when and from what a figure was taken.

use crate::figures::PEERS;
use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::process::Command;

/// Their versions matter as much as the peers' own.
const LAYERS: [&str; 3] = ["rustls", "tokio-rustls", "tokio-tungstenite"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    date: String,
    commit: String,
    arguments: Vec<String>,
    processor: String,
    cores: usize,
    is_virtual: bool,
    memory_gib: u64,
    kernel: String,
    compiler: String,
    /// What differed from the manifest's release profile.
    profile_changes: Vec<String>,
    versions: BTreeMap<String, String>,
}

impl Provenance {
    pub fn now() -> Result<Self> {
        let cpu = std::fs::read_to_string("/proc/cpuinfo")?;
        let memory = std::fs::read_to_string("/proc/meminfo")?;
        let kib = field(&memory, "MemTotal").and_then(|kib| kib.strip_suffix(" kB"));
        let mut commit = output(&["git", "rev-parse", "--short", "HEAD"])?;
        if !output(&["git", "status", "--porcelain", "--", ":!results"])?.is_empty() {
            commit += " with changes";
        }
        let changes = [
            ("lto", option_env!("CARGO_PROFILE_RELEASE_LTO")),
            ("codegen-units", option_env!("CARGO_PROFILE_RELEASE_CODEGEN_UNITS")),
            ("RUSTFLAGS", option_env!("RUSTFLAGS")),
            ("debug-assertions", cfg!(debug_assertions).then_some("true")),
        ];
        let change = |(key, value): (_, Option<_>)| Some(format!("{key} = {}", value?));
        Ok(Self {
            date: output(&["date", "--utc", "+%F %H:%M UTC"])?,
            commit,
            arguments: std::env::args().skip(1).collect(),
            processor: field(&cpu, "model name").unwrap_or(std::env::consts::ARCH).into(),
            cores: kit::cores::count(),
            is_virtual: field(&cpu, "flags").is_some_and(|flags| flags.contains("hypervisor")),
            memory_gib: kib.context("/proc/meminfo has no total")?.parse::<u64>()? >> 20,
            kernel: output(&["uname", "-sr"])?.split('-').take(1).collect(),
            compiler: output(&["rustc", "--version"])?,
            profile_changes: changes.into_iter().filter_map(change).collect(),
            versions: peer_versions()?,
        })
    }
}

fn field<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    Some(fields.find(|(key, _)| key.trim() == name)?.1.trim())
}

fn output(command: &[&str]) -> Result<String> {
    let ran =
        Command::new(command[0]).args(&command[1..]).current_dir(super::repository()).output();
    let ran = ran.with_context(|| format!("cannot run {}", command[0]))?;
    ensure!(ran.status.success(), "{command:?}: {}", String::from_utf8_lossy(&ran.stderr));
    Ok(String::from_utf8(ran.stdout)?.trim().into())
}

/// From the lock file as it was when this program was built.
fn peer_versions() -> Result<BTreeMap<String, String>> {
    #[derive(Deserialize)]
    struct Lock {
        package: Vec<Package>,
    }
    #[derive(Deserialize)]
    struct Package {
        name: String,
        version: String,
    }
    let lock: Lock = toml::from_str(include_str!("../../../Cargo.lock"))?;
    let is_listed = |name: &str| PEERS.contains(&name) || LAYERS.contains(&name);
    let peers = lock.package.into_iter().filter(|package| is_listed(&package.name));
    Ok(peers.map(|package| (package.name, package.version)).collect())
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { date, commit, processor, cores, memory_gib, kernel, compiler, .. } = self;
        let kind = if self.is_virtual { "virtual " } else { "" };
        let versions = self.versions.iter().map(|(name, version)| format!("{name} {version}"));
        writeln!(f, "- Run: `{}`, on {date}, at commit {commit}", self.arguments.join(" "))?;
        writeln!(f, "- Machine: {cores} {kind}cores of {processor}, {memory_gib} GiB, {kernel}")?;
        write!(f, "- Build: {compiler}, the release profile")?;
        self.profile_changes.iter().try_for_each(|change| write!(f, ", `{change}`"))?;
        writeln!(f, "\n- Peers: {}", versions.collect::<Vec<_>>().join(", "))
    }
}
