//! How busy a shard is, and with which actors.

use super::PERIOD;
use crate::ActorId;
use crate::protocol::data::{FULLY_BUSY, HOT, ShardLoad, Time};

/// Each time that handlers have taken this long, the actor that ran last is charged with it all.
const SAMPLE_NS: Time = 100_000;
/// A smaller change is not worth a report.
const NOTABLE: u64 = FULLY_BUSY / 50;

#[derive(Default)]
struct Interval {
    began: Time,
    busy: Time,
    samples: Vec<(ActorId, Time)>,
}

#[derive(Default)]
pub struct Meter {
    pub(super) due: Option<Time>,
    earlier: Interval,
    current: Interval,
    unsampled: Time,
    reported: ShardLoad,
}

impl Meter {
    /// For a slice of handlers, of which that actor's was the last.
    #[inline]
    pub fn record(&mut self, took: Time, actor: impl FnOnce() -> Option<ActorId>) {
        self.current.busy += took;
        self.unsampled += took;
        if self.unsampled >= SAMPLE_NS {
            let time = std::mem::take(&mut self.unsampled);
            self.current.samples.extend(actor().map(|id| (id, time)));
        }
    }

    /// Whether a meter that has fallen silent must begin again.
    #[inline]
    pub fn has_news(&self, counts: (u64, u64)) -> bool {
        self.current.busy > 0 || counts != (self.reported.actors, self.reported.movable)
    }

    /// Gives a report, if one is due and has news.
    pub fn review(&mut self, now: Time, actors: u64, movable: u64) -> Option<ShardLoad> {
        let is_changed = (actors, movable) != (self.reported.actors, self.reported.movable);
        match self.due {
            Some(due) if due <= now => {}
            None if self.has_news((actors, movable)) => {
                (self.earlier.began, self.current.began) = (now.saturating_sub(PERIOD), now);
                self.due = Some(now + PERIOD);
                return None;
            }
            _ => return None,
        }
        let busy = self.share(now, self.earlier.busy + self.current.busy).min(FULLY_BUSY);
        self.due = (self.earlier.busy + self.current.busy > 0).then_some(now + PERIOD);
        std::mem::swap(&mut self.earlier, &mut self.current);
        (self.current.began, self.current.busy) = (now, 0);
        self.current.samples.clear();
        // A busy shard goes on reporting, since its actors may have become free to move.
        let is_notable = busy.abs_diff(self.reported.busy) >= NOTABLE || busy >= HOT;
        (is_changed || is_notable).then(|| {
            self.reported = ShardLoad { busy, actors, movable };
            self.reported
        })
    }

    fn share(&self, now: Time, time: Time) -> u64 {
        (time as f64 / (now - self.earlier.began).max(1) as f64 * FULLY_BUSY as f64) as u64
    }

    /// The actors that have lately been sampled, busiest first. `charged` names who pays for each.
    pub fn busiest(
        &self,
        now: Time,
        mut charged: impl FnMut(ActorId) -> ActorId,
    ) -> Vec<(ActorId, u64)> {
        let samples = self.earlier.samples.iter().chain(&self.current.samples);
        let mut samples: Vec<_> = samples.map(|&(id, time)| (charged(id), time)).collect();
        samples.sort_unstable();
        let sum = |of_one: &[(ActorId, Time)]| {
            (of_one[0].0, self.share(now, of_one.iter().map(|sample| sample.1).sum()))
        };
        let mut sums: Vec<_> = samples.chunk_by(|a, b| a.0 == b.0).map(sum).collect();
        sums.sort_by_key(|&(_, busy)| std::cmp::Reverse(busy));
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_charged_to_those_who_take_it_and_an_idle_shard_falls_silent() {
        let (mut meter, mut now, mut last) = (Meter::default(), 0, None);
        while now < 4 * PERIOD {
            for (id, took) in [(1, 33_000), (2, 11_000)] {
                meter.record(took, || Some(ActorId::new(id)));
            }
            now += 88_000;
            last = meter.review(now, 2, 2).or(last);
        }
        let percent = |busy: u64| (busy as f64 * 100.0 / FULLY_BUSY as f64).round();
        assert_eq!(percent(last.unwrap().busy), 50.0);
        let busiest = meter.busiest(now, |id| id);
        assert_eq!(busiest[0].0, ActorId::new(1));
        assert_eq!(percent(busiest.iter().map(|it| it.1).sum()), 50.0);

        while let Some(due) = meter.due {
            last = meter.review(due, 2, 2).or(last);
        }
        assert_eq!(last, Some(ShardLoad { busy: 0, actors: 2, movable: 2 }));
    }
}
