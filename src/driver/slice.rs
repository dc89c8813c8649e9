//! How many handlers run between two readings of the clock, and two visits to the links.

use crate::protocol::Time;
use std::ops::Range;

const MAX_HANDLERS: usize = 128;
/// A slice is kept about this long, so that another shard never waits long for an answer.
const WANTED_NS: Range<Time> = 4_000..10_000;
const SLOW_NS: Time = 100_000;

pub struct Slice {
    pub handlers: usize,
}

impl Slice {
    pub const FIRST: Self = Self { handlers: 1 };

    /// Only a slice that was used up says how many would fit.
    #[inline]
    pub fn adapt(&mut self, ran: usize, took: Time) {
        if took >= SLOW_NS {
            *self = Self::FIRST;
        } else if ran >= self.handlers && took >= WANTED_NS.end {
            self.handlers = self.handlers.div_ceil(2);
        } else if ran >= self.handlers && took < WANTED_NS.start {
            self.handlers = (2 * self.handlers).min(MAX_HANDLERS);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn settled(mut slice: Slice, waiting: usize, handler_ns: Time) -> Slice {
        for _ in 0..20 {
            let ran = slice.handlers.min(waiting);
            slice.adapt(ran, ran as Time * handler_ns);
        }
        slice
    }

    #[test]
    fn a_slice_follows_the_speed_of_its_handlers_and_grows_only_on_evidence() {
        assert_eq!(settled(Slice::FIRST, 1, 10).handlers, 2);
        let quick = settled(Slice::FIRST, usize::MAX, 10);
        assert_eq!(quick.handlers, MAX_HANDLERS);
        let slower = settled(quick, usize::MAX, 500);
        assert_eq!(slower.handlers, 16);
        assert_eq!(settled(slower, 1, SLOW_NS).handlers, 1);
    }
}
