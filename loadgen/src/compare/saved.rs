//! A `summary.json`, read back.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::run::{PerPath, SUMMARY_FILE, SUMMARY_FORMAT};

/// Far past any summary, so that a device or a huge file is refused quickly.
const MAX_FILE_BYTES: u64 = 1 << 20;

#[derive(Deserialize)]
pub struct Saved {
    pub seconds: f64,
    pub answered: u64,
    pub moves: Option<u64>,
    pub faults: u64,
    pub paths: PerPath<Figures>,
    pub round_trips: Option<PerPath<Figures>>,
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

#[derive(Default, Deserialize)]
pub struct Figures {
    pub count: u64,
    pub p50_ns: u64,
    pub p99_ns: u64,
    pub p999_ns: u64,
    pub max_ns: u64,
}

/// Read first, since nothing else is known about a newer file.
#[derive(Deserialize)]
struct Versioned {
    format: u64,
}

impl Saved {
    /// Takes the file, or the directory that `--out` named.
    pub fn read(path: &Path) -> Result<Self> {
        let path = if path.is_dir() { &path.join(SUMMARY_FILE) } else { path };
        Self::read_file(path).with_context(|| format!("cannot read {path:?}"))
    }

    fn read_file(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is over 1 MiB, and so no run's summary");
        let json =
            str::from_utf8(&bytes).context("it is not UTF-8")?.trim_start_matches('\u{feff}');
        let broken = "it is not a run's summary";
        let Versioned { format } = serde_json::from_str(json).context(broken)?;
        if format != SUMMARY_FORMAT {
            let age = if format > SUMMARY_FORMAT { "newer" } else { "older" };
            bail!(
                "its format {format} is {age} than format {SUMMARY_FORMAT}, which this loadgen reads"
            );
        }
        serde_json::from_str(json).context(broken)
    }
}
