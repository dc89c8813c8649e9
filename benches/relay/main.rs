//! From a gate to an actor in another process and back, beside a raw mio relay to an echo process.
//! Run it with `cargo bench --bench relay`, which takes about 25 seconds.
//!
//! Each path keeps three threads busy: the client, the near side and the far side. None is pinned.
//! Spinning helps with three free cores and may hurt with fewer, so both paths run both ways.

#[path = "../gate/client.rs"]
mod client;
mod far_side;
mod node;
#[path = "../gate/player.rs"]
mod player;
#[path = "../gate/raw.rs"]
mod raw;
mod raw_relay;
#[path = "../gate/report.rs"]
mod report;

use client::Load;
use far_side::FarSide;
use report::Series;
use std::io;
use std::net::SocketAddr;
use std::time::Duration;
use waypost::Engine;

const BUSY: Load = Load { connections: 100, in_flight: 16 };
const SINGLE: Load = Load { connections: 1, in_flight: 1 };

fn main() -> io::Result<()> {
    let has_flag = |flag| std::env::args().any(|argument| argument == flag);
    if has_flag(far_side::FLAG) {
        return far_side::serve();
    }
    // `cargo bench` passes this flag, and `cargo test` does not.
    let measuring = has_flag("--bench");
    let (rounds, unit) = if measuring { (5, 100) } else { (1, 5) };

    let spins = [Duration::ZERO, waypost::Config::default().spin];
    let mut contests = [Contest::start(spins[0])?, Contest::start(spins[1])?];
    for round in 0..rounds {
        // Each round starts with another path, so that none always follows the same one.
        for turn in (round..).take(4) {
            contests[turn / 2 % 2].measure(turn % 2, Duration::from_millis(unit))?;
        }
    }
    if !measuring {
        println!("Every path answered correctly. `cargo bench --bench relay` measures them.");
        return Ok(());
    }
    for (contest, spin) in contests.iter().zip(spins) {
        println!("\nEach side polls for {spin:?} before it blocks.");
        report::print(&contest.series);
    }
    Ok(())
}

/// The raw path and Waypost's, with one setting for spinning.
struct Contest {
    addresses: [SocketAddr; 2],
    series: [Series; 2],
    /// Stops before the far side, which hosts the directory.
    gate: Engine,
    far_side: FarSide,
}

impl Contest {
    fn start(spin: Duration) -> io::Result<Self> {
        let secret = format!("{:016x}{:016x}", getrandom::u64()?, getrandom::u64()?);
        let far_side = FarSide::start(spin, &secret)?;
        let gate = node::start(spin, &secret, Some(far_side.link));
        let addresses = [
            raw_relay::start(far_side.echo, spin)?,
            gate.listen("127.0.0.1:0", player::gate()).unwrap(),
        ];
        Ok(Self { addresses, series: ["raw relay", "waypost"].map(Series::new), gate, far_side })
    }

    fn measure(&mut self, path: usize, unit: Duration) -> io::Result<()> {
        let before = self.far_side.handled()?;
        let busy = client::run(self.addresses[path], BUSY, unit, 7 * unit)?;
        let single = client::run(self.addresses[path], SINGLE, unit, 3 * unit)?;
        let through_handlers = [0, busy.sent + single.sent][path];
        assert_eq!(self.far_side.handled()? - before, through_handlers);
        assert_eq!(self.gate.stats().unwrap().tables.actors, 0);
        self.series[path].add(&busy, &single);
        Ok(())
    }
}
