//! Rebuilds `results/`. The plots and the page come from the stored figures alone.

mod bars;
mod canvas;
mod curves;
mod lines;
mod others;
mod page;
mod provenance;
mod store;

use crate::workloads::Workload;
use crate::{Cli, targets};
use anyhow::{Context, Result, ensure};
use kit::Entry;
use others::Other;
use provenance::Provenance;
use std::path::{Path, PathBuf};
use store::Store;

#[derive(clap::Args)]
pub struct Args {
    /// Measure no row or curve, and draw from the stored figures
    #[arg(long, conflicts_with = "workloads")]
    redraw: bool,
    /// Run these of the main workspace too, and store their output
    #[arg(long, value_delimiter = ',')]
    also: Vec<Other>,
    /// Another directory than the repository's `results`
    #[arg(long)]
    out: Option<PathBuf>,
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(3).expect("this is benches/peers/harness")
}

pub fn rebuild(cli: &Cli, args: &Args, entries: &[Entry]) -> Result<()> {
    ensure!(cli.systems.is_empty(), "a ratio needs all systems in one run, so leave out --system");
    let out = std::path::absolute(args.out.clone().unwrap_or(repository().join("results")))?;
    std::fs::create_dir_all(&out).with_context(|| format!("cannot make {}", out.display()))?;
    let mut store = Store::load(&out)?;
    if !args.redraw {
        let provenance = Provenance::now()?;
        let asked = |name: &str| cli.workloads.iter().any(|asked| asked == name);
        // A ratio's two workloads are always measured together.
        let paired = |name| {
            targets::borrowed().any(|(a, b, _)| (name == a || name == b) && (asked(a) || asked(b)))
        };
        let wanted = |name| cli.workloads.is_empty() || asked(name) || paired(name);
        // After each workload, so that a run that is cut short keeps what it has.
        let keep = |measured| {
            store.replace(provenance.clone(), measured)?;
            draw(&store, &out)
        };
        cli.measure(entries, |entry| wanted(entry.workload), keep)?;
    }
    let ran: Vec<_> = args.also.iter().map(|other| other.run(&out)).collect();
    ensure!(!store.records.is_empty(), "{} has no figures to draw", out.display());
    draw(&store, &out)?;
    let concluded = cli.conclude(&store.measured());
    ran.into_iter().collect::<Result<()>>().and(concluded)
}

fn draw(store: &Store, out: &Path) -> Result<()> {
    let all = store.measured();
    write(&out.join(bars::FILE), &bars::draw(&all)?)?;
    for measured in &all {
        if let Some(chart) = curves::chart(measured) {
            write(&out.join(plot_file(measured.workload())), &chart.draw()?)?;
        }
    }
    write(&out.join("README.md"), &page::compose(store, out)?)
}

fn plot_file(curve: &Workload) -> String {
    format!("growth-{}.svg", curve.name)
}

fn write(path: &Path, text: &str) -> Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

fn read_if_there(path: &Path) -> Result<Option<String>> {
    match std::fs::read_to_string(path) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(None),
        read => read.map(Some).with_context(|| format!("cannot read {}", path.display())),
    }
}
