//! How long things take, and what goes wrong by itself.

use crate::id::mix;
use crate::protocol::{Time, after};
use crate::simulation::io::Dice;
use std::time::Duration;

/// The faults that need no command. Odds are one in so many, and 0 is never.
#[derive(Clone, Copy, Debug)]
pub struct Conditions {
    /// The longest usual time to cross the network.
    pub latency: Duration,
    /// The longest usual time for a shard to wake.
    pub wake: Duration,
    /// The odds that bytes, a step of a dial or a directory's message take up to `delay` instead.
    pub delay_odds: u64,
    /// Also how late a repeat may be.
    pub delay: Duration,
    /// The odds, each, that a directory's request or answer is lost, repeated or `Unsure`.
    pub directory_odds: u64,
    /// The odds that a connection is cut just after a write.
    pub cut_odds: u64,
    /// The bytes that one direction of a connection holds.
    pub socket_bytes: usize,
    /// The bytes that it carries in a millisecond, or 0 for no limit.
    pub link_rate: usize,
}

impl Conditions {
    /// Nothing is slow or lost.
    pub const FAIR: Self = Self {
        latency: Duration::from_micros(200),
        wake: Duration::from_micros(50),
        delay_odds: 0,
        delay: Duration::ZERO,
        directory_odds: 0,
        cut_odds: 0,
        socket_bytes: 1 << 20,
        link_rate: 0,
    };
}

pub(super) struct Chance {
    pub dice: Dice,
    pub conditions: Conditions,
}

impl Chance {
    pub fn new(seed: u64, conditions: Conditions) -> Self {
        Self { dice: Dice(mix(seed)), conditions }
    }

    /// Never zero, so that time passes in any loop of events.
    fn within(&mut self, longest: Duration) -> Time {
        1 + self.dice.any() % after(1, longest)
    }

    pub fn latency(&mut self) -> Time {
        let Conditions { latency, delay_odds, delay, .. } = self.conditions;
        let longest = if self.dice.one_in(delay_odds) { delay } else { latency };
        self.within(longest)
    }

    pub fn long_delay(&mut self) -> Time {
        self.within(self.conditions.delay)
    }

    pub fn wake(&mut self) -> Time {
        self.within(self.conditions.wake)
    }
}
