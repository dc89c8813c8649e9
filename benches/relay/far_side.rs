//! The second process, with the raw echo server and the actors. It is this program again, spoken to
//! in lines, and it ends with its standard input.

use crate::{node, raw};
use std::fmt::Debug;
use std::io::{self, BufRead, BufReader, Write};
use std::net::SocketAddr;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::str::FromStr;
use std::time::Duration;

pub const FLAG: &str = "--far-side";

pub struct FarSide {
    pub echo: SocketAddr,
    pub link: SocketAddr,
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl FarSide {
    pub fn start(spin: Duration, secret: &str) -> io::Result<Self> {
        let mut command = Command::new(std::env::current_exe()?);
        let mut child = command.arg(FLAG).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        writeln!(child.stdin.as_ref().expect("it is piped"), "{}\n{secret}", spin.as_nanos())?;
        let mut answers = BufReader::new(child.stdout.take().expect("it is piped"));
        Ok(Self { echo: read(&mut answers)?, link: read(&mut answers)?, child, answers })
    }

    /// The messages that its actors have handled so far.
    pub fn handled(&mut self) -> io::Result<u64> {
        writeln!(self.child.stdin.as_ref().expect("it is piped"))?;
        read(&mut self.answers)
    }
}

impl Drop for FarSide {
    fn drop(&mut self) {
        // Closes its standard input first.
        self.child.wait().ok();
    }
}

pub fn serve() -> io::Result<()> {
    let mut input = io::stdin().lock();
    let spin = Duration::from_nanos(read(&mut input)?);
    let engine = node::start(spin, &read::<String>(&mut input)?, None);
    println!("{}\n{}", raw::start(None, spin)?, engine.link().expect("it is a node"));
    for _ in input.lines().map_while(Result::ok) {
        println!("{}", engine.stats().unwrap().counters.handled);
    }
    Ok(())
}

fn read<T: FromStr<Err: Debug>>(from: &mut impl BufRead) -> io::Result<T> {
    let line = from.lines().next().ok_or(io::ErrorKind::UnexpectedEof)??;
    Ok(line.parse().expect("both ends are this program"))
}
