//! The command line: it chooses the trials, runs them and reports. It knows no system.

mod figures;
#[cfg(feature = "results")]
mod results;
mod rounds;
mod tables;
mod targets;
mod trials;
mod units;
mod workloads;

use anyhow::{Result, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;
use figures::Measured;
use kit::Entry;
use rounds::Effort;
use std::io::Write;
use std::process::ExitCode;
use workloads::{CURVES, ROWS, Workload};

/// Measures Waypost beside other actor libraries and the machine's limits. It fails if a trial
/// fails its check, and not if a target is missed.
#[derive(Parser)]
#[command(name = "waypost-peers")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    effort: Effort,
    /// One line of JSON for each figure, and nothing else
    #[arg(long, global = true)]
    json: bool,
    /// Only these rows or curves
    #[arg(long = "workload", global = true, value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(workloads::all().map(|workload| workload.name)))]
    workloads: Vec<String>,
    /// Only these systems
    #[arg(long = "system", global = true, value_delimiter = ',')]
    systems: Vec<String>,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Measures the growth curves
    Growth,
    /// Measures the rows and the curves, and rebuilds `results/`
    #[cfg(feature = "results")]
    Results(results::Args),
    /// Runs one trial in this process, as for a profiler
    Trial(trials::Args),
}

pub fn main(entries: &[Entry]) -> ExitCode {
    let cli = Cli::parse();
    match cli.run(entries) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(&self, entries: &[Entry]) -> Result<()> {
        match &self.command {
            None => self.compare(entries, ROWS),
            Some(Command::Growth) => self.compare(entries, CURVES),
            #[cfg(feature = "results")]
            Some(Command::Results(args)) => results::rebuild(self, args, entries),
            Some(Command::Trial(args)) => trials::run_here(args, entries),
        }
    }

    fn compare(&self, entries: &[Entry], by_default: &[Workload]) -> Result<()> {
        for system in &self.systems {
            let known = entries.iter().any(|entry| entry.system == system);
            ensure!(known, "this build has no system `{system}`");
        }
        let asked = |name: &str| match &*self.workloads {
            [] => by_default.iter().any(|workload| workload.name == name),
            names => names.iter().any(|asked| asked == name),
        };
        let wanted = |entry: &Entry| {
            let lends = |(to, workload, system)| {
                asked(to) && (workload, system) == (entry.workload, entry.system)
            };
            (asked(entry.workload) || targets::borrowed().any(lends))
                && (self.systems.is_empty() || self.systems.iter().any(|name| name == entry.system))
        };
        ensure!(entries.iter().any(wanted), "none of those systems has any of those workloads");
        let mut all = Vec::new();
        self.measure(entries, wanted, |measured| {
            all.push(measured);
            Ok(())
        })?;
        self.conclude(&all.iter().collect::<Vec<_>>())
    }

    /// Prints each workload as it ends, and hands it to `keep`.
    fn measure(
        &self,
        entries: &[Entry],
        wanted: impl Fn(&Entry) -> bool,
        mut keep: impl FnMut(Measured) -> Result<()>,
    ) -> Result<()> {
        ensure!(kit::cores::count() >= 2, "the workloads need two cores");
        for workload in workloads::all() {
            let chosen = |entry: &&Entry| entry.workload == workload.name && wanted(entry);
            let entries: Vec<_> = entries.iter().filter(chosen).collect();
            if entries.is_empty() {
                continue;
            }
            let measured = rounds::measure(workload, entries, &self.effort);
            measured.failures().for_each(|failure| eprintln!("failed: {failure}"));
            let text = if self.json {
                tables::json(&measured)
            } else {
                let table = tables::series(&measured, measured.figures());
                format!("{}: {}\n\n{table}\n", workload.name, workload.about)
            };
            std::io::stdout().write_all(text.as_bytes())?;
            keep(measured)?;
        }
        Ok(())
    }

    fn conclude(&self, all: &[&Measured]) -> Result<()> {
        let verdicts = targets::judge(all);
        if !self.json && !verdicts.is_empty() {
            std::io::stdout().write_all(tables::verdicts(&verdicts).as_bytes())?;
        }
        let failures = all.iter().flat_map(|measured| measured.failures()).count();
        ensure!(failures == 0, "{failures} trials failed");
        Ok(())
    }
}
