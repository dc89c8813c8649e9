//! Runs many clusters: a fixed set, or `SIM_RUNS` of them from `SIM_SEED` on `SIM_THREADS` threads.

use super::run::run;
use crate::run::Totals;
use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

const FIXED_RUNS: u64 = if cfg!(debug_assertions) { 160 } else { 5_000 };
/// The end of a trace that a failure prints, unless its seed was run alone.
const TRACE_LINES: usize = 150;

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{name} must be a whole number, not {text:?}")))
}

fn explain(seed: u64, lines: usize) -> String {
    let journal = run(seed, true, &mut Totals::new());
    let tail = journal.trace[journal.trace.len().saturating_sub(lines)..].join("\n");
    let violation = journal.violation.as_deref().unwrap_or("it passed when run again");
    format!(
        "{tail}\n\ncluster seed {seed} failed: {violation}\nSIM_SEED={seed} SIM_RUNS=1 prints the whole trace"
    )
}

/// Read from the source, so that a new rare path cannot be left out of the list.
fn rare_events() -> Vec<String> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/src/protocol/cluster");
    let mut events = Vec::new();
    for file in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let source = if file.is_file() { std::fs::read_to_string(file).unwrap() } else { continue };
        let calls = source.split(".note(\"").skip(1);
        events.extend(calls.map(|rest| rest[..rest.find('"').unwrap()].to_owned()));
    }
    events
}

#[test]
fn every_cluster_keeps_the_promises() {
    let (first, runs) = (setting("SIM_SEED"), setting("SIM_RUNS"));
    let start = first.unwrap_or(0);
    let seeds = start..start.saturating_add(runs.unwrap_or(FIXED_RUNS));
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let (threads, began) = (setting("SIM_THREADS").unwrap_or(cores).max(1), Instant::now());

    // A failure lowers the end, so the lowest failing seed is found on any number of threads.
    let (next, end) = (AtomicU64::new(seeds.start), AtomicU64::new(seeds.end));
    let work = || {
        let mut totals = Totals::new();
        while let seed = next.fetch_add(1, Relaxed)
            && seed < end.load(Relaxed)
        {
            if run(seed, false, &mut totals).violation.is_some() {
                end.fetch_min(seed, Relaxed);
            }
        }
        totals
    };
    let mut totals = Totals::new();
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        for (event, count) in workers.into_iter().flat_map(|worker| worker.join().unwrap()) {
            *totals.entry(event).or_default() += count;
        }
    });
    let (end, lines) = (end.into_inner(), if runs == Some(1) { usize::MAX } else { TRACE_LINES });
    assert!(end == seeds.end, "{}", explain(end, lines));

    if first.is_some() || runs.is_some() {
        let time = began.elapsed();
        let mut report = format!("\nclusters {seeds:?} passed in {time:.1?}; threads: {threads}\n");
        report.extend(totals.iter().map(|(event, count)| format!("{count:>14}  {event}\n")));
        // Not `eprint!`, which the test harness would swallow.
        return std::io::stderr().write_all(report.as_bytes()).unwrap();
    }
    let mut missed = rare_events();
    assert!(!missed.is_empty(), "the protocol's rare events were not found");
    missed.retain(|event| !totals.contains_key(event.as_str()));
    assert!(missed.is_empty(), "the fixed seeds never reached {missed:?}");
}

#[test]
fn a_cluster_gives_the_same_trace_every_time() {
    let trace = |seed| run(seed, true, &mut Totals::new()).trace;
    for seed in 0..4 {
        let elsewhere = std::thread::spawn(move || trace(seed)).join().unwrap();
        assert!(trace(seed) == elsewhere, "seed {seed} gave two traces");
        assert!(trace(seed + 1) != elsewhere, "seeds {seed} and {} gave one trace", seed + 1);
    }
}
