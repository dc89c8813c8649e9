//! A loop that is bounded by time, and reads the clock once for each batch.

use crate::{Reading, Trial};
use std::ops::Range;
use std::time::Instant;

/// Gives batches of numbers from zero up, through the warm-up and then the measurement.
#[derive(Clone)]
pub struct Pace {
    trial: Trial,
    batch: u64,
    given: u64,
    since: Instant,
    /// The numbers given in the warm-up, once that has ended.
    unmeasured: Option<u64>,
}

impl Pace {
    /// Makes the clock's share of a call about a tenth of a nanosecond.
    pub const CALLS: u64 = 256;

    pub fn new(trial: Trial, batch: u64) -> Self {
        Self { trial, batch, given: 0, since: Instant::now(), unmeasured: None }
    }

    /// Stops the clock. `seen` is the receiver's count.
    pub fn per_second(&self, seen: u32) -> Reading {
        Reading::new(1e9 / self.finish(seen))
    }

    pub fn nanos_each(&self, seen: u32) -> Reading {
        Reading::new(self.finish(seen))
    }

    fn finish(&self, seen: u32) -> f64 {
        assert_eq!(seen, self.given as u32, "the receiver's count is not the sender's");
        let measured = self.given - self.unmeasured.expect("the loop has ended");
        self.since.elapsed().as_nanos() as f64 / measured as f64
    }
}

impl Iterator for Pace {
    type Item = Range<u64>;

    fn next(&mut self) -> Option<Range<u64>> {
        let now = Instant::now();
        match self.unmeasured {
            None if now - self.since >= self.trial.warm_up() => {
                (self.since, self.unmeasured) = (now, Some(self.given));
            }
            Some(_) if now - self.since >= self.trial.duration => return None,
            _ => {}
        }
        self.given += self.batch;
        Some(self.given - self.batch..self.given)
    }
}
