//! The command line: subcommands, and one-line errors.

use std::path::PathBuf;

use anyhow::anyhow;
use clap::{Parser, Subcommand};

use crate::run::RunFlags;
use crate::serve::ServeFlags;

/// A demo world on Waypost, and a load generator that checks and times it.
#[derive(Parser)]
#[command(name = "loadgen", version, arg_required_else_help = false)]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve the demo world until SIGTERM or SIGINT
    Serve(Box<ServeFlags>),
    /// Put the demo world under load, check every reply and print the latencies
    #[command(after_help = "Exits 0 if all is well, 1 on any fault, 2 if it could not run.")]
    Run(Box<RunFlags>),
    /// Set the summaries of two runs side by side
    Compare {
        /// The first run's --out directory, or its summary.json
        a: PathBuf,
        /// The second run's
        b: PathBuf,
    },
}

/// Reads the process's arguments. `--help` and `--version` print and exit here.
pub fn parse() -> anyhow::Result<Command> {
    let command = match CommandLine::try_parse() {
        Ok(line) => line.command,
        Err(error) if error.use_stderr() => return Err(anyhow!(one_line(&error))),
        Err(help) => help.exit(),
    };
    match &command {
        Command::Serve(flags) => flags.check()?,
        Command::Run(flags) => flags.check()?,
        Command::Compare { .. } => {}
    }
    Ok(command)
}

/// Clap states the mistake in its first paragraph; the rest is usage.
fn one_line(error: &clap::Error) -> String {
    let text = error.to_string();
    let lines = text.trim_start_matches("error: ").lines().map(str::trim);
    lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}
