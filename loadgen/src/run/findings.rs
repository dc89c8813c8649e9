//! What a run has seen so far: counts, faults and round trips. Its size is fixed.

use std::fmt;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use super::flags::MAX_SECONDS;

/// One fault tends to cause more, and the first few are the ones that explain it.
const MAX_EXAMPLES: usize = 5;
/// Longer than any run, so no round trip is clamped.
const MAX_ROUND_TRIP_NS: u64 = 2 * MAX_SECONDS as u64 * 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Path {
    Forward,
    Retry,
    Missing,
    Migration,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(bound(deserialize = "T: Deserialize<'de> + Default"))]
pub struct PerPath<T> {
    pub forward: T,
    pub retry: T,
    /// A summary may lack it.
    #[serde(default)]
    pub missing: T,
    pub migration: T,
    /// Only a server with a store can time it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<T>,
}

impl<T> PerPath<T> {
    pub fn all(&self) -> [(&'static str, Option<&T>); 5] {
        [
            ("forward", Some(&self.forward)),
            ("retry", Some(&self.retry)),
            ("missing", Some(&self.missing)),
            ("migration", Some(&self.migration)),
            ("commit", self.commit.as_ref()),
        ]
    }

    /// Those that were timed.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &T)> {
        self.all().into_iter().filter_map(|(name, path)| Some((name, path?)))
    }

    pub fn map<U>(&self, convert: impl Fn(&T) -> U) -> PerPath<U> {
        PerPath {
            forward: convert(&self.forward),
            retry: convert(&self.retry),
            missing: convert(&self.missing),
            migration: convert(&self.migration),
            commit: self.commit.as_ref().map(convert),
        }
    }
}

/// Counts of the load. Logins and the other calls that frame it are checked, but not counted.
#[derive(Default, Serialize)]
pub struct Counts {
    /// Requests that are owed a reply.
    pub sent: u64,
    pub answered: u64,
    pub one_way: u64,
    pub moves: u64,
    pub moves_refused: u64,
    /// Requests to a missing player that ended in NotFound, as they should.
    pub not_found: u64,
    /// Requests to a missing player whose session a new login closed, or any that a kill cut
    /// off, so that no reply is owed.
    pub cut_off: u64,
    /// Requests of an open loop that were due but still had no room when time ran out.
    pub unsent: u64,
    pub resumes: u64,
    /// Frames that a lost connection had not brought to the gate.
    pub resent: u64,
    /// Those of players that had quit.
    pub logins: u64,
    pub kills: u64,
    /// Requests that a kill or the store's absence ended with an error.
    pub failed: u64,
    /// Steps without an Ok that the player turned out to have, and not to have.
    pub steps_kept: u64,
    pub steps_undone: u64,
    /// Timers that were seen to have fired.
    pub timers: u64,
}

impl Counts {
    pub fn messages(&self) -> u64 {
        self.sent + self.cut_off + self.one_way
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Lost,
    Repeated,
    Reordered,
    /// A reply with the wrong content, an error without a cause, or a broken session.
    Wrong,
}

#[derive(Default, Serialize)]
pub struct Faults {
    pub lost: u64,
    pub repeated: u64,
    pub reordered: u64,
    pub wrong: u64,
    #[serde(rename = "first_faults")]
    pub examples: Vec<String>,
}

impl Faults {
    #[cold]
    pub fn add(&mut self, fault: Fault, count: u64, example: fmt::Arguments) {
        let counter = match fault {
            Fault::Lost => &mut self.lost,
            Fault::Repeated => &mut self.repeated,
            Fault::Reordered => &mut self.reordered,
            Fault::Wrong => &mut self.wrong,
        };
        // A count can come from the server's own tally, and so be anything.
        *counter = counter.saturating_add(count);
        if self.examples.len() < MAX_EXAMPLES {
            self.examples.push(example.to_string());
        }
    }

    pub fn total(&self) -> u64 {
        [self.lost, self.repeated, self.reordered, self.wrong]
            .into_iter()
            .fold(0, u64::saturating_add)
    }
}

pub struct Findings {
    pub counts: Counts,
    pub faults: Faults,
    pub round_trips: PerPath<Histogram<u64>>,
    /// Calls of any kind that got their reply: the sign that the server is alive.
    pub replies: u64,
}

impl Findings {
    pub fn new() -> Self {
        let empty = || {
            Histogram::new_with_bounds(1, MAX_ROUND_TRIP_NS, 3).expect("the bounds are constant")
        };
        Self {
            counts: Counts::default(),
            faults: Faults::default(),
            round_trips: PerPath {
                forward: empty(),
                retry: empty(),
                missing: empty(),
                migration: empty(),
                commit: None,
            },
            replies: 0,
        }
    }

    pub fn record_answer(&mut self, path: Path, round_trip_ns: u64) {
        self.counts.answered += 1;
        let histogram = match path {
            Path::Forward => &mut self.round_trips.forward,
            Path::Retry => &mut self.round_trips.retry,
            Path::Missing => &mut self.round_trips.missing,
            Path::Migration => &mut self.round_trips.migration,
        };
        histogram.saturating_record(round_trip_ns);
    }
}
