//! Waypost's side of the comparison, through its public API. `results/method.md` has the method.

mod actors;
mod moves;
mod node;
mod rig;
mod sockets;
mod stall;
mod transports;
mod tree;

use std::process::ExitCode;

fn main() -> ExitCode {
    let mut entries = actors::entries();
    entries.extend(sockets::entries());
    entries.extend(transports::entries());
    entries.extend(moves::entries());
    entries.extend([stall::entry(), tree::entry()]);
    #[cfg(feature = "rivals")]
    entries.extend(rivals::entries());
    entries.extend(kit::bare::entries(waypost::Config::default().spin));
    harness::main(&entries)
}
