//! `loadgen`: a demo world on Waypost, and a load generator that checks and times it.

mod cli;
mod compare;
mod limits;
mod output;
mod run;
mod serve;
mod units;

use std::process::ExitCode;

use cli::Command;
use output::print;
use run::Verdict;
use tracing::Level;

const EXIT_FAULTS: u8 = 1;
const EXIT_COULD_NOT_RUN: u8 = 2;

fn main() -> ExitCode {
    cli::parse().and_then(execute).unwrap_or_else(|error| {
        eprintln!("loadgen: {error:#}");
        ExitCode::from(EXIT_COULD_NOT_RUN)
    })
}

fn execute(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Serve(flags) => {
            log_to_stderr(if flags.supervised { Level::WARN } else { Level::INFO });
            serve::serve(&flags)?;
            Ok(ExitCode::SUCCESS)
        }
        Command::Run(flags) => {
            // The hosted server's routine lines would tear the progress bar.
            log_to_stderr(Level::WARN);
            Ok(match run::run(&flags)? {
                Verdict::Clean => ExitCode::SUCCESS,
                Verdict::Faulty => ExitCode::from(EXIT_FAULTS),
            })
        }
        Command::Compare { a, b } => print(&compare::compare(&a, &b)?).map(|()| ExitCode::SUCCESS),
    }
}

fn log_to_stderr(level: Level) {
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(level).init();
}
