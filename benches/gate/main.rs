//! One Waypost shard beside a raw mio echo server, on loopback. Run it with
//! `cargo bench --bench gate`, which takes about 30 seconds and wants two quiet cores.
//!
//! The servers take turns on one core, and one client drives them from another. That client makes
//! as many system calls as the raw server, so it may be what limits the raw rate.

mod client;
mod player;
mod raw;
mod report;
mod shard;

use client::Load;
use report::Series;
use std::time::Duration;

const BUSY: Load = Load { connections: 100, in_flight: 16 };
const SINGLE: Load = Load { connections: 1, in_flight: 1 };

fn main() -> std::io::Result<()> {
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = std::env::args().any(|argument| argument == "--bench");
    let (rounds, unit) = if measuring { (7, 100) } else { (1, 5) };
    let unit = Duration::from_millis(unit);

    // A process's first shard takes the first core. It must start before this thread is pinned.
    let cores = core_affinity::get_core_ids().unwrap_or_default();
    let shard = shard::Server::start();
    let spin = waypost::Config::default().spin;
    let servers = [
        ("raw mio", raw::start(cores.first().copied(), Duration::ZERO)?),
        ("raw mio, spinning", raw::start(cores.first().copied(), spin)?),
        ("waypost", shard.address),
    ];
    if !cores.get(1).is_some_and(|&core| core_affinity::set_for_current(core)) {
        println!("The client has no core of its own, so these figures mean little.");
    }

    let mut series = servers.map(|(name, _)| Series::new(name));
    for round in 0..rounds {
        // Each round starts with another server, so that none always follows the same one.
        for index in (0..servers.len()).map(|turn| (turn + round) % servers.len()) {
            let (address, before) = (servers[index].1, shard.handled());
            let busy = client::run(address, BUSY, unit, 9 * unit)?;
            let single = client::run(address, SINGLE, unit, 3 * unit)?;
            let through_handlers =
                if address == shard.address { busy.sent + single.sent } else { 0 };
            assert_eq!(shard.handled() - before, through_handlers);
            series[index].add(&busy, &single);
        }
    }
    if measuring {
        report::print(&series);
        println!("The spinning server and waypost poll for {spin:?} before they block.");
    } else {
        println!("Every server answered correctly. `cargo bench --bench gate` measures them.");
    }
    Ok(())
}
