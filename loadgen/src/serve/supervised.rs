//! A server that another process has started: it ends with that process, and reports to it.

use super::server::Server;
use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};
use signal_hook::iterator::Signals;
use std::io::{self, Write};

/// Each path's histogram, as pairs of nanoseconds and a count. Unlike percentiles, these add up.
#[derive(Serialize, Deserialize)]
pub struct Figures {
    pub forward: Vec<(u64, u64)>,
    pub retry: Vec<(u64, u64)>,
    pub missing: Vec<(u64, u64)>,
    pub migration: Vec<(u64, u64)>,
    pub commit: Vec<(u64, u64)>,
}

/// Waits for a signal or for the end of standard input, which comes even if the parent is killed.
pub fn wait_and_report(signals: &mut Signals, server: &Server) -> Result<()> {
    let waiting = signals.handle();
    let watch = move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        waiting.close();
    };
    std::thread::Builder::new().spawn(watch).context("cannot watch standard input")?;
    signals.forever().next();

    let stats = server.stats()?;
    let [forward, retry, missing, migration, commit] =
        [stats.forward, stats.retry, stats.missing, stats.migration, stats.commit].map(buckets);
    let line = serde_json::to_string(&Figures { forward, retry, missing, migration, commit })?;
    if writeln!(io::stdout(), "{line}").is_err() {
        // The parent has died, so the other nodes are ending too and a drain would wait in vain.
        std::process::exit(1);
    }
    Ok(())
}

fn buckets(histogram: Histogram<u64>) -> Vec<(u64, u64)> {
    histogram.iter_recorded().map(|at| (at.value_iterated_to(), at.count_at_value())).collect()
}
