//! The one clock of an engine.

use crate::protocol::Time;
use std::time::Instant;

pub enum Clock {
    /// Counts from this moment.
    Real(Instant),
    #[cfg(feature = "simulation")]
    Virtual(std::sync::atomic::AtomicU64),
}

impl Clock {
    #[inline]
    pub fn now(&self) -> Time {
        match self {
            Self::Real(start) => start.elapsed().as_nanos() as Time,
            #[cfg(feature = "simulation")]
            Self::Virtual(now) => now.load(std::sync::atomic::Ordering::Relaxed),
        }
    }
}
