//! The one clock of an engine. It goes on while the machine is suspended, as other nodes' clocks do,
//! or a node would wake and take its lease for valid.

use crate::protocol::{Time, WallTime};
use std::time::SystemTime;

pub enum Clock {
    /// Counts from this reading.
    Real(Time),
    #[cfg(feature = "simulation")]
    Virtual { now: std::sync::atomic::AtomicU64, born: Time },
}

impl Clock {
    pub fn start() -> Self {
        Self::Real(reading())
    }

    #[inline]
    pub fn now(&self) -> Time {
        match self {
            Self::Real(start) => reading() - start,
            #[cfg(feature = "simulation")]
            Self::Virtual { now, .. } => now.load(std::sync::atomic::Ordering::Relaxed),
        }
    }

    pub fn wall_time(&self) -> WallTime {
        match self {
            Self::Real(_) => {
                SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_micros() as WallTime)
            }
            #[cfg(feature = "simulation")]
            Self::Virtual { born, .. } => ((born + self.now()) / 1000) as WallTime,
        }
    }
}

/// `Instant` stands still in a suspend on Linux and on macOS.
#[cfg(unix)]
#[inline]
fn reading() -> Time {
    use rustix::time::{ClockId, clock_gettime};
    #[cfg(target_os = "linux")]
    let time = clock_gettime(ClockId::Boottime);
    #[cfg(not(target_os = "linux"))]
    let time = clock_gettime(ClockId::Monotonic);
    time.tv_sec as Time * 1_000_000_000 + time.tv_nsec as Time
}

#[cfg(not(unix))]
fn reading() -> Time {
    static FIRST: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
    FIRST.get_or_init(std::time::Instant::now).elapsed().as_nanos() as Time
}

#[cfg(all(test, target_os = "linux", not(waypost_loom)))]
mod tests {
    /// That file counts suspends. The two differ from `Instant` only on a machine that has had one, or
    /// under `unshare --time --boottime 1000`.
    #[test]
    fn the_clock_is_the_uptime() {
        let uptime = || {
            let text = std::fs::read_to_string("/proc/uptime").unwrap();
            text.split('.').next().unwrap().parse::<u64>().unwrap()
        };
        let (before, reading, after) = (uptime(), super::reading() / 1_000_000_000, uptime());
        assert!((before..=after).contains(&reading), "{before} {reading} {after}");
    }
}
