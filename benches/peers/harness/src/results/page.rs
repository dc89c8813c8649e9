//! `results/README.md`. Every claim in it is worked out from the figures.

use super::store::{self, Store};
use super::{bars, others, plot_file};
use crate::figures::{Measured, Series, VALUE, find};
use crate::targets::{Verdict, judge};
use crate::units::short;
use crate::{tables, workloads};
use anyhow::Result;
use std::fmt::{self, Write};
use std::path::Path;

pub fn compose(store: &Store, out: &Path) -> Result<String> {
    let (all, mut page) = (store.measured(), String::new());
    let verdicts = judge(&all);
    let count = |met| verdicts.iter().filter(|verdict| verdict.met() == Some(met)).count();
    write!(
        page,
        "# Results\n\n\
         `cargo run --release --manifest-path benches/peers/Cargo.toml -- results` writes this page \
         and its plots from [{figures}]({figures}), which has every round of every setting. \
         Each trial has a process of its own and checks \
         its result, systems take turns, and a figure is the median of a system's best setting. \
         Absolute figures vary by tens of percent between runs, so trust only ratios from one run. \
         [method.md](method.md) has the whole method.\n\n\
         ![Waypost beside its peers]({headline})\n\n\
         ## Targets\n\n\
         Waypost meets {met} of {judged}. A ratio is that of the medians, and its range is that of \
         the rounds.\n\n{table}\n",
        figures = store::FILE,
        headline = bars::FILE,
        met = count(true),
        judged = count(true) + count(false),
        table = tables::verdicts(&verdicts),
    )?;
    shortfalls(&mut page, &all, &verdicts)?;
    machines(&mut page, store)?;
    for (heading, is_curve) in [("The comparison", false), ("Growth", true)] {
        write!(page, "## {heading}\n\n")?;
        for measured in all.iter().filter(|measured| measured.workload().is_curve() == is_curve) {
            section(&mut page, measured)?;
        }
    }
    others::sections(&mut page, out)?;
    Ok(page)
}

fn shortfalls(page: &mut String, all: &[&Measured], verdicts: &[Verdict]) -> fmt::Result {
    let miss = |Verdict { workload, goal, waypost, reference, ratio, .. }: &Verdict| {
        let beside = if ratio.is_empty() {
            String::new()
        } else {
            format!(" beside {reference}, or {ratio}")
        };
        format!("`{workload}` misses its target, {goal}. Waypost has {waypost}{beside}.")
    };
    let misses = verdicts.iter().filter(|verdict| verdict.met() == Some(false)).map(miss);
    let failures = all.iter().flat_map(|measured| measured.failures());
    let absent = workloads::all().filter(|workload| find(all, workload.name).is_none());
    let lines: Vec<_> = (misses.chain(all.iter().flat_map(|measured| losses(measured))))
        .chain(failures.map(|failure| format!("A trial failed: `{}`", failure.replace('`', "'"))))
        .chain(absent.map(|workload| format!("`{}` was not measured.", workload.name)))
        .collect();
    write!(page, "## Where Waypost misses or loses\n\n")?;
    if lines.is_empty() {
        writeln!(page, "It misses no target, and no peer is ahead of it in any row or curve.")?;
    }
    lines.iter().try_for_each(|line| writeln!(page, "- {line}"))?;
    writeln!(page)
}

/// Each place at which a peer is ahead.
fn losses(measured: &Measured) -> impl Iterator<Item = String> {
    let (unit, is_curve) = (measured.unit(VALUE), measured.workload().is_curve());
    let own = measured.figures().filter(|series| series.system == "waypost");
    own.filter_map(move |own| {
        let rival = |other: &Series| other.is_peer() && (!is_curve || other.size == own.size);
        let peer = measured.best(VALUE, rival)?;
        let (ours, theirs) = (own.median(VALUE)?, peer.median(VALUE)?);
        let lead = Some(unit.advantage(theirs, ours)).filter(|&lead| lead > 1.0)?;
        let at = if is_curve { format!(" at {}", own.size) } else { String::new() };
        Some(format!(
            "In `{}`{at}, {} is {}x ahead: {} beside Waypost's {}.",
            measured.name,
            peer.system,
            short(lead),
            unit.show(theirs),
            unit.show(ours),
        ))
    })
}

fn machines(page: &mut String, store: &Store) -> fmt::Result {
    write!(page, "## Machine and versions\n\n")?;
    let mut runs: Vec<(_, Vec<_>)> = Vec::new();
    for record in &store.records {
        let name = format!("`{}`", record.workload.name);
        match runs.iter_mut().find(|(provenance, _)| *provenance == &record.provenance) {
            Some((_, names)) => names.push(name),
            None => runs.push((&record.provenance, vec![name])),
        }
    }
    for (provenance, names) in &runs {
        if runs.len() > 1 {
            write!(page, "For {}:\n\n", names.join(", "))?;
        }
        writeln!(page, "{provenance}")?;
    }
    Ok(())
}

fn section(page: &mut String, measured: &Measured) -> fmt::Result {
    let workload = measured.workload();
    write!(page, "### `{}`: {}\n\n", workload.name, workload.about)?;
    if workload.is_curve() {
        write!(page, "![{}]({})\n\n", workload.about, plot_file(workload))
    } else {
        writeln!(page, "{}", tables::series(measured, measured.figures()))
    }
}
