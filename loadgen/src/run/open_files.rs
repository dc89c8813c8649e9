//! Makes sure of enough file descriptors before the first connection, not halfway through them.

use anyhow::ensure;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::crowd::MAX_TROUBLED;
use super::flags::RunFlags;
use super::scenario::Scenario;

/// The standard streams, a listener, and connections that the server has yet to close.
const SPARE: usize = 64;
/// An event loop and its waker.
const PER_SHARD: usize = 2;
/// What an engine keeps from its clients.
const RESERVE: usize = 128;
/// The standard streams of a child process.
const PER_NODE: usize = 3;

pub fn reserve(flags: &RunFlags) -> anyhow::Result<()> {
    let sockets = flags.connections + (flags.connections / 2).min(MAX_TROUBLED);
    let in_server = match (flags.target, flags.nodes) {
        (Some(_), _) => 0,
        (None, Some(nodes)) => PER_NODE * nodes as usize,
        (None, None) if flags.scenario == Scenario::Crash => PER_NODE,
        (None, None) => {
            let cores = || std::thread::available_parallelism().map_or(1, usize::from);
            sockets + RESERVE + PER_SHARD * flags.shards.unwrap_or_else(cores)
        }
    };
    let needed = (sockets + in_server + SPARE) as u64;

    let maximum = getrlimit(Resource::Nofile).maximum;
    // If this is refused, the limit as it stands may still be enough.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let allowed = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    ensure!(
        needed <= allowed,
        "--connections {} needs {needed} open files, but the limit (ulimit -n) is {allowed}",
        flags.connections
    );
    Ok(())
}
