//! Logs the failures that nobody else hears of. The first of a kind is logged at once, and the rest
//! as one sum for each period, so that no flood of them floods the log.

use crate::Error;
use crate::protocol::data::{Time, guarded};
use parking_lot::Mutex;
use std::fmt::Arguments;
use std::mem::{Discriminant, discriminant};

pub const PERIOD: Time = 10_000_000_000;
const MAX_CAUSE_CHARS: usize = 400;

/// Each holds the name of the type that it concerns, if any. Types are logged apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Incident {
    DeadLetter(&'static str),
    FailedStart(&'static str),
    FailedStop(&'static str),
    Panic(&'static str),
    TimerCannotMove(&'static str),
    OwedReply(&'static str),
    BrokenTransport,
    LostActor,
    LostLock,
    OverdueTimer,
    StoreFailed,
    UndoneSend,
    Unstorable,
    UnheardFailure,
    Unreachable,
    Unreadable,
    UnsendablePush,
}

impl Incident {
    fn words(self) -> (&'static str, Option<&'static str>) {
        match self {
            Self::DeadLetter(of) => ("one-way messages were not delivered", Some(of)),
            Self::FailedStart(of) => ("actors failed to start", Some(of)),
            Self::FailedStop(of) => ("the `stopped` hook failed", Some(of)),
            Self::Panic(of) => ("handlers panicked", Some(of)),
            Self::TimerCannotMove(of) => {
                ("a timer's message is not in the Schema, so its actor cannot be drained", Some(of))
            }
            Self::OwedReply(of) => ("a shutdown gave up on the replies that actors owed", Some(of)),
            Self::BrokenTransport => ("clients broke the rules of PROXY, TLS or WebSocket", None),
            Self::LostActor => ("actors were dropped without their `stopped` hooks", None),
            Self::LostLock => ("locks ended with this node's lease while they were held", None),
            Self::OverdueTimer => ("durable timers are overdue, and are tried less often", None),
            Self::StoreFailed => ("the store failed, so durable actors wait", None),
            Self::UndoneSend => {
                ("one-way messages were taken back with the changes before them", None)
            }
            Self::Unstorable => ("durable actors' changes could not be stored", None),
            Self::UnheardFailure => ("requests failed, and nobody waited for their results", None),
            Self::Unreachable => ("dials to another node keep failing", None),
            Self::Unreadable => ("packets from another node could not be read", None),
            Self::UnsendablePush => ("pushes could not be sent to their gate's node", None),
        }
    }
}

struct Sum {
    kind: (Incident, Option<Discriminant<Error>>),
    quiet_until: Time,
    count: u64,
    /// The first of those that are counted.
    example: String,
}

/// One for each engine. Its kinds are bounded by the program's types.
#[derive(Default)]
pub struct Incidents(Mutex<Vec<Sum>>);

impl Incidents {
    /// Kinds of `error` are logged apart too.
    #[cold]
    pub fn record(&self, now: Time, incident: Incident, error: Option<&Error>, cause: Arguments) {
        let (kind, mut sums) = ((incident, error.map(discriminant)), self.0.lock());
        let at = sums.iter().position(|sum| sum.kind == kind).unwrap_or_else(|| {
            sums.push(Sum { kind, quiet_until: 0, count: 0, example: String::new() });
            sums.len() - 1
        });
        let sum = &mut sums[at];
        sum.count += 1;
        if sum.count == 1 {
            sum.example = shorten(&cause.to_string());
        }
        let line = sum.take_if_due(now);
        // A subscriber may use the engine, and so come back here.
        drop(sums);
        line.into_iter().for_each(log);
    }

    /// With the error itself as the cause.
    pub fn record_error(&self, now: Time, incident: Incident, error: &Error) {
        self.record(now, incident, Some(error), format_args!("{error}"));
    }

    /// Logs the sums whose period has ended.
    pub fn flush(&self, now: Time) {
        let lines: Vec<_> = self.0.lock().iter_mut().filter_map(|s| s.take_if_due(now)).collect();
        lines.into_iter().for_each(log);
    }
}

impl Sum {
    fn take_if_due(&mut self, now: Time) -> Option<(Incident, u64, String)> {
        (self.count > 0 && now >= self.quiet_until).then(|| {
            self.quiet_until = now.saturating_add(PERIOD);
            (self.kind.0, std::mem::take(&mut self.count), std::mem::take(&mut self.example))
        })
    }
}

/// Users' text may be of any length, and hold line breaks.
pub fn shorten(text: &str) -> String {
    text.chars().take(MAX_CAUSE_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect()
}

fn log((incident, count, example): (Incident, u64, String)) {
    let (what, of) = incident.words();
    guarded(|| tracing::warn!(count, of, ?example, "{what}")).ok();
}

#[cfg(all(test, not(waypost_loom)))]
mod tests {
    use super::*;

    #[test]
    fn repeats_are_summed_until_their_period_ends_and_other_kinds_are_not_held_up() {
        let incidents = Incidents::default();
        let unlogged = || incidents.0.lock().iter().map(|sum| sum.count).collect::<Vec<_>>();
        let record = |now, error: &Error| {
            incidents.record(now, Incident::UnheardFailure, Some(error), format_args!("{error}"));
        };
        (0..1000).for_each(|now| record(now, &Error::NotFound(now.into())));
        record(1000, &Error::Timeout);
        incidents.flush(PERIOD - 1);
        assert_eq!(unlogged(), [999, 0]);
        incidents.flush(PERIOD);
        record(PERIOD + 1, &Error::NotFound(1.into()));
        assert_eq!(unlogged(), [1, 0]);
    }
}
