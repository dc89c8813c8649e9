//! When the requests of an open loop are due.
//!
//! A backlog is the difference between two counters, so it takes no memory however long it gets.

const NS_PER_SECOND: u128 = 1_000_000_000;

pub struct Schedule {
    per_second: u64,
    start_ns: u64,
    total: u64,
    issued: u64,
}

impl Schedule {
    pub fn new(per_second: u64, start_ns: u64, length_ns: u64) -> Self {
        let total = (u128::from(length_ns) * u128::from(per_second)).div_ceil(NS_PER_SECOND);
        Self { per_second, start_ns, total: total as u64, issued: 0 }
    }

    /// When the oldest request that has not been sent is, or was, due.
    pub fn next_due_ns(&self) -> Option<u64> {
        let offset_ns = u128::from(self.issued) * NS_PER_SECOND / u128::from(self.per_second);
        (self.issued < self.total).then_some(self.start_ns + offset_ns as u64)
    }

    pub fn advance(&mut self) {
        self.issued += 1;
    }

    pub fn unsent(&self) -> u64 {
        self.total - self.issued
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_spread_evenly_and_stop_at_the_end() {
        let mut schedule = Schedule::new(3, 10, 1_100_000_000);
        let mut times = Vec::new();
        while let Some(due_ns) = schedule.next_due_ns() {
            times.push(due_ns);
            schedule.advance();
        }
        assert_eq!(times, [10, 333_333_343, 666_666_676, 1_000_000_010]);
        assert_eq!(schedule.unsent(), 0);
    }
}
