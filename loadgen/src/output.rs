//! Standard output.

use anyhow::Context;
use std::io::{self, ErrorKind, Write};

pub fn print(report: &str) -> anyhow::Result<()> {
    match io::stdout().write_all(report.as_bytes()) {
        // A reader such as `head` has seen all it wants, and the verdict stands.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("cannot print the report"),
    }
}
