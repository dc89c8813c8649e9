//! Runs many seeds: a fixed set, or `SIM_RUNS` of them from `SIM_SEED` on `SIM_THREADS` threads.
//!
//! The fixed set ends at its first failure. A chosen range goes on, so that one pass finds them all.

use crate::journal::Journal;
use crate::run::Totals;
use std::collections::BTreeSet;
use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

/// The end of a trace that a failure prints, unless its seed was run alone.
const TRACE_LINES: usize = 150;

/// With more than this the fault is a common one, and a search ends.
const MAX_FAILURES: usize = 100;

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

/// Only rebalancing and following come here.
const LEVELLING_CODE: &[&str] =
    &["actors/following.rs", "actors/late_followers.rs", "reroute/renewal.rs", "shard/balance.rs"];

pub struct Suite {
    /// Takes the seed, and whether to keep a trace.
    pub run: fn(u64, bool, &mut Totals) -> Journal,
    pub fixed_runs: u64,
    pub covers: Covers,
}

/// The rare paths that a suite's fixed seeds must all reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Covers {
    ClusterCode,
    LevellingCode,
    OtherCode,
    Nothing,
}

impl Suite {
    pub fn check_seeds(&self) {
        let (first, runs) = (setting("SIM_SEED"), setting("SIM_RUNS"));
        let start = first.unwrap_or(0);
        let seeds = start..start.saturating_add(runs.unwrap_or(self.fixed_runs));
        let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
        let (threads, began) = (setting("SIM_THREADS").unwrap_or(cores), Instant::now());
        let lines = if runs == Some(1) { usize::MAX } else { TRACE_LINES };
        let is_search = first.is_some() || runs.is_some();
        let most = if is_search { MAX_FAILURES } else { 1 };
        let tell = |seed, violation: &str| show(&format!("seed {seed} fails: {violation:.200}\n"));
        let (totals, failed) = self.run_all(seeds.clone(), threads, most, tell);
        if let Some(&lowest) = failed.first() {
            panic!("{}\nfailing seeds: {failed:?}", self.explain(lowest, lines));
        }

        if is_search {
            let mut report = format!(
                "\nseeds {seeds:?} passed in {:.1?}; threads: {threads}\n",
                began.elapsed()
            );
            report.extend(totals.iter().map(|(event, count)| format!("{count:>14}  {event}\n")));
            return show(&report);
        } else if self.covers == Covers::Nothing {
            return;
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

    /// Gives the totals, and the lowest seeds that fail, whatever the number of threads.
    fn run_all(
        &self,
        seeds: Range<u64>,
        threads: u64,
        most: usize,
        on_failure: fn(u64, &str),
    ) -> (Totals, Vec<u64>) {
        let (next, failed) = (AtomicU64::new(seeds.start), Mutex::new(BTreeSet::new()));
        let work = || {
            let mut totals = Totals::new();
            while failed.lock().unwrap().len() < most
                && let seed = next.fetch_add(1, Relaxed)
                && seeds.contains(&seed)
            {
                if let Some(violation) = (self.run)(seed, false, &mut totals).violation {
                    on_failure(seed, &violation);
                    failed.lock().unwrap().insert(seed);
                }
            }
            totals
        };
        let mut sum = Totals::new();
        std::thread::scope(|scope| {
            let workers: Vec<_> = (0..threads.max(1)).map(|_| scope.spawn(work)).collect();
            for (event, count) in workers.into_iter().flat_map(|worker| worker.join().unwrap()) {
                *sum.entry(event).or_default() += count;
            }
        });
        (sum, failed.into_inner().unwrap().into_iter().take(most).collect())
    }

    /// Read from the source, so that a new rare path cannot be left out of the list.
    fn rare_events(&self, path: &Path) -> Vec<String> {
        if path.is_dir() {
            let entries = std::fs::read_dir(path).unwrap();
            return entries.flat_map(|entry| self.rare_events(&entry.unwrap().path())).collect();
        }
        let is_in = |all: &[&str]| path.ancestors().any(|at| all.iter().any(|it| at.ends_with(it)));
        let owner = match (is_in(CLUSTER_CODE), is_in(LEVELLING_CODE)) {
            (true, _) => Covers::ClusterCode,
            (_, true) => Covers::LevellingCode,
            _ => Covers::OtherCode,
        };
        let source = std::fs::read_to_string(path).unwrap();
        let calls = source.split(".note(\"").skip(1).filter(|_| owner == self.covers);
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

/// Not `eprint!`, which the test harness would swallow.
fn show(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).unwrap();
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

#[test]
fn a_search_goes_on_past_failures_and_gives_the_lowest() {
    let run = |seed, _, _: &mut Totals| Journal {
        violation: (seed % 10 == 3).then(String::new),
        ..Journal::default()
    };
    let suite = Suite { run, fixed_runs: 0, covers: Covers::Nothing };
    assert_eq!(suite.run_all(0..24, 2, MAX_FAILURES, |_, _| ()).1, [3, 13, 23]);
    assert_eq!(suite.run_all(4..24, 2, 1, |_, _| ()).1, [13]);
}
