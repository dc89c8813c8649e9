//! The result of a run, for a person to read.

use std::fmt::{self, Display, Formatter};

use indicatif::{HumanBytes, HumanCount};

use super::scenario::Scenario;
use super::summary::{Latency, Observer, Summary};
use crate::serve::Codec;
use crate::units::time;

const BAR_CELLS_PER_DECADE: f64 = 3.0;
const BAR_FLOOR_NS: f64 = 100.0;
/// Reaches one second.
const BAR_CELLS: usize = 21;
const COLUMN_WIDTH: usize = 10 + BAR_CELLS;

pub struct Report<'a>(pub &'a Summary);

impl Display for Report<'_> {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        write_setup(out, self.0)?;
        write_paths(out, self.0)?;
        write_counts(out, self.0)?;
        write_verdict(out, self.0)
    }
}

fn write_setup(out: &mut Formatter, summary: &Summary) -> fmt::Result {
    let Summary { seconds, connections, depth, payload_bytes, .. } = summary;
    write!(out, "Scenario {} for {seconds:.2} s against ", summary.scenario.name())?;
    match (summary.target, summary.nodes) {
        (Some(target), _) => write!(out, "{target}")?,
        (None, Some(_)) => write!(out, "a cluster on loopback")?,
        (None, None) if summary.scenario == Scenario::Crash => write!(out, "a server on loopback")?,
        (None, None) => write!(out, "a server in this process")?,
    }
    match summary.shards {
        Some(shards) if let Some(nodes @ 2..) = summary.nodes => {
            let plural = if shards == 1 { "" } else { "s" };
            writeln!(out, ", on {nodes} nodes of {shards} shard{plural}")?
        }
        Some(1) => writeln!(out, ", on 1 shard, so no move is possible")?,
        Some(shards) => writeln!(out, ", on {shards} shards")?,
        None => writeln!(out)?,
    }
    if let Some(highest) = summary.highest_rate {
        writeln!(out, "Highest rate, in a closed loop: {} requests/s", HumanCount(highest))?;
    }
    match summary.rate {
        Some(rate) => {
            write!(out, "Open loop at {} requests/s: {connections} x up to", HumanCount(rate))?
        }
        None => write!(out, "Closed loop: {connections} x")?,
    }
    let wire = if summary.codec == Codec::Et5 { ", on ET 5's wire" } else { "" };
    let over = summary.transport.as_ref().map(|name| format!(", over {name}")).unwrap_or_default();
    let store = summary.store.map(|kind| format!(", stored in {kind}")).unwrap_or_default();
    writeln!(out, " {depth} in flight, {payload_bytes}-byte payloads{wire}{over}{store}\n")
}

fn write_paths(out: &mut Formatter, summary: &Summary) -> fmt::Result {
    let Summary { paths, round_trips, .. } = summary;
    for ((name, in_server), (_, at_client)) in paths.named().zip(round_trips.all()) {
        let in_server = Some(in_server).filter(|_| summary.paths_timed_by == Observer::Server);
        let columns = [("in the server", in_server), ("client round trip", at_client)];
        let columns: Vec<_> =
            columns.into_iter().filter_map(|(who, it)| Some((who, it?))).collect();
        write_path(out, name, &columns)?;
    }
    if summary.scenario == Scenario::Crash {
        return writeln!(out, "A killed server reports nothing: this is what a client can see.\n");
    } else if summary.paths_timed_by == Observer::Client {
        writeln!(out, "The target's own timings are out of reach: this is what a client can see.")?;
    }
    writeln!(
        out,
        "Round trips start when a request was due. The client counts as a retry what it"
    )?;
    writeln!(out, "sent behind a Move. Three cells of a bar are 10 times.\n")
}

fn write_path(out: &mut Formatter, name: &str, columns: &[(&str, &Latency)]) -> fmt::Result {
    if columns.iter().all(|(_, latency)| latency.count == 0) {
        return writeln!(out, "{name:<11}none\n");
    }
    let headings =
        columns.iter().map(|(who, latency)| format!("{who} ({})", HumanCount(latency.count)));
    write_row(out, name, headings)?;
    for (row, label) in
        ["  p50", "  p90", "  p99", "  p99.9", "  p99.99", "  max"].iter().enumerate()
    {
        let cells = columns.iter().map(|(_, latency)| {
            let Latency { count, p50_ns, p90_ns, p99_ns, p999_ns, p9999_ns, max_ns, .. } =
                **latency;
            let ns = [p50_ns, p90_ns, p99_ns, p999_ns, p9999_ns, max_ns][row];
            if count == 0 { format!("{:>8}", "-") } else { format!("{:>8} {}", time(ns), bar(ns)) }
        });
        write_row(out, label, cells)?;
    }
    writeln!(out)
}

fn write_row(out: &mut Formatter, label: &str, cells: impl Iterator<Item = String>) -> fmt::Result {
    let cells: Vec<_> = cells.map(|cell| format!("{cell:<COLUMN_WIDTH$}")).collect();
    writeln!(out, "{label:<11}{}", cells.join(" ").trim_end())
}

fn write_counts(out: &mut Formatter, summary: &Summary) -> fmt::Result {
    let counts = &summary.counts;
    let with_rate = |count: u64| {
        let per_second = (count as f64 / summary.seconds).round() as u64;
        format!("{} ({}/s)", HumanCount(count), HumanCount(per_second))
    };
    writeln!(
        out,
        "messages   {}, {} of them one-way",
        with_rate(summary.messages),
        HumanCount(counts.one_way)
    )?;
    writeln!(
        out,
        "requests   {}, {} answered",
        with_rate(counts.sent),
        HumanCount(counts.answered)
    )?;
    writeln!(out, "moves      {}", with_rate(counts.moves))?;
    let cut_off = match summary.scenario {
        Scenario::Crash => {
            ("cut off", counts.cut_off, "requests were in flight when their session ended")
        }
        _ => (
            "replaced",
            counts.cut_off,
            "requests to a player that had quit were cut off by its login",
        ),
    };
    for (label, count, what) in [
        ("kills", counts.kills, "servers were killed and started again"),
        ("refused", counts.moves_refused, "moves gave up, and left the player where it was"),
        ("missing", counts.not_found, "requests to a player that had quit ended in NotFound"),
        cut_off,
        ("failed", counts.failed, "requests ended in an error that a kill or the store explains"),
        ("kept", counts.steps_kept, "Steps without an Ok had been committed"),
        ("undone", counts.steps_undone, "Steps without an Ok had not"),
        ("timers", counts.timers, "Timers fired, each once"),
        ("resumed", counts.resumes, "sessions went on over a new connection"),
        ("resent", counts.resent, "frames had not reached the gate by then"),
        ("logins", counts.logins, "players quit and logged in afresh"),
        ("behind", counts.unsent, "requests were never sent: the rate was not kept up"),
    ] {
        if count > 0 {
            writeln!(out, "{label:<11}{} {what}", HumanCount(count))?;
        }
    }
    if let Some(resident) = summary.resident {
        let (early, end) = (HumanBytes(resident.early_bytes), HumanBytes(resident.end_bytes));
        writeln!(out, "memory     {early} resident early, {end} at the end (server and client)")?;
    }
    writeln!(out)
}

fn write_verdict(out: &mut Formatter, summary: &Summary) -> fmt::Result {
    if summary.faults == 0 {
        return writeln!(out, "OK: nothing was lost, repeated or reordered.");
    }
    let faults = &summary.by_kind;
    writeln!(
        out,
        "FAILED: {} lost, {} repeated, {} reordered, {} otherwise wrong. First seen:",
        faults.lost, faults.repeated, faults.reordered, faults.wrong
    )?;
    faults.examples.iter().try_for_each(|example| writeln!(out, "  {example}"))
}

/// On a log scale, since one run spans microseconds to a second.
fn bar(ns: u64) -> String {
    let cells = (ns as f64 / BAR_FLOOR_NS).log10() * BAR_CELLS_PER_DECADE;
    "■".repeat((cells.round() as usize).clamp(1, BAR_CELLS))
}
