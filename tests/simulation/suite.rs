//! Runs many seeds: a fixed set, or `SIM_RUNS` of them from `SIM_SEED` on `SIM_THREADS` threads.

use crate::journal::Journal;
use crate::run::Totals;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// The end of a trace that a failure prints, unless its seed was run alone.
const TRACE_LINES: usize = 150;

/// One node never comes here.
const CLUSTER_CODE: &[&str] = &[
    "actors/dormant.rs",
    "actors/encoding.rs",
    "env/outboxes.rs",
    "env/queries.rs",
    "home/directory_gone.rs",
    "home/owner_changes.rs",
    "home/transfer.rs",
    "home/verdicts.rs",
    "parts/locks.rs",
    "parts/peers",
    "sessions/orphans.rs",
    "shard/cluster.rs",
    "shard/lease.rs",
];

pub struct Suite {
    /// Takes the seed, and whether to keep a trace.
    pub run: fn(u64, bool, &mut Totals) -> Journal,
    pub fixed_runs: u64,
    /// Its fixed seeds must reach every rare path of the cluster's code, or else of the rest.
    pub is_cluster: bool,
}

impl Suite {
    pub fn check_seeds(&self) {
        let (first, runs) = (setting("SIM_SEED"), setting("SIM_RUNS"));
        let start = first.unwrap_or(0);
        let seeds = start..start.saturating_add(runs.unwrap_or(self.fixed_runs));
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let (threads, began) = (setting("SIM_THREADS").unwrap_or(cores), Instant::now());
        let lines = if runs == Some(1) { usize::MAX } else { TRACE_LINES };
        let totals = self
            .run_all(seeds.clone(), threads)
            .unwrap_or_else(|seed| panic!("{}", self.explain(seed, lines)));

        if first.is_some() || runs.is_some() {
            let mut report = format!(
                "\nseeds {seeds:?} passed in {:.1?}; threads: {threads}\n",
                began.elapsed()
            );
            report.extend(totals.iter().map(|(event, count)| format!("{count:>14}  {event}\n")));
            // Not `eprint!`, which the test harness would swallow.
            return std::io::stderr().write_all(report.as_bytes()).unwrap();
        }
        let mut missed =
            self.rare_events(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/protocol"));
        assert!(!missed.is_empty(), "the protocol's rare events were not found");
        missed.retain(|event| !totals.contains_key(event.as_str()));
        assert!(missed.is_empty(), "the fixed seeds never reached {missed:?}");
    }

    pub fn check_determinism(&self, seeds: Range<u64>) {
        let run = self.run;
        let trace = move |seed| run(seed, true, &mut Totals::new()).trace;
        for seed in seeds {
            let elsewhere = std::thread::spawn(move || trace(seed)).join().unwrap();
            let here = trace(seed);
            let difference =
                here.iter().zip(&elsewhere).find(|(here, elsewhere)| here != elsewhere);
            assert!(here == elsewhere, "seed {seed} gave two traces: {difference:#?}");
            assert!(trace(seed + 1) != elsewhere, "seeds {seed} and {} gave one trace", seed + 1);
        }
    }

    /// Gives the totals, or the lowest seed that fails, whatever the number of threads.
    fn run_all(&self, seeds: Range<u64>, threads: u64) -> Result<Totals, u64> {
        let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
        let work = || {
            let mut totals = Totals::new();
            loop {
                let seed = next.fetch_add(1, Relaxed);
                if seed >= end.load(Relaxed) {
                    return totals;
                } else if (self.run)(seed, false, &mut totals).violation.is_some() {
                    end.fetch_min(seed, Relaxed);
                }
            }
        };
        let mut sum = Totals::new();
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads.max(1)).map(|_| scope.spawn(work)).collect();
            for (event, count) in workers.into_iter().flat_map(|worker| worker.join().unwrap()) {
                *sum.entry(event).or_default() += count;
            }
        });
        let end = end.into_inner();
        if end < seeds.end { Err(end) } else { Ok(sum) }
    }

    /// Read from the source, so that a new rare path cannot be left out of the list.
    fn rare_events(&self, path: &Path) -> Vec<String> {
        if path.is_dir() {
            let entries = std::fs::read_dir(path).unwrap();
            return entries.flat_map(|entry| self.rare_events(&entry.unwrap().path())).collect();
        }
        let in_cluster =
            path.ancestors().any(|at| CLUSTER_CODE.iter().any(|code| at.ends_with(code)));
        let source = std::fs::read_to_string(path).unwrap();
        let calls = source.split(".note(\"").skip(1).filter(|_| in_cluster == self.is_cluster);
        calls.map(|rest| rest[..rest.find('"').unwrap()].to_owned()).collect()
    }

    fn explain(&self, seed: u64, lines: usize) -> String {
        let journal = (self.run)(seed, true, &mut Totals::new());
        let tail = journal.trace[journal.trace.len().saturating_sub(lines)..].join("\n");
        let violation = journal.violation.as_deref().unwrap_or("it passed when run again");
        format!(
            "{tail}\n\nseed {seed} failed: {violation}\nSIM_SEED={seed} SIM_RUNS=1 prints the whole trace"
        )
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}
