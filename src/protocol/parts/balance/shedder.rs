//! A shard's quotas, and the pace at which it works them off.

use super::ROUND;
use crate::ActorId;
use crate::protocol::data::{Answer, Measure, Quota, Time};
use std::cell::Cell;
use std::rc::Rc;

/// Few at a time, so that other requests hardly wait.
const MOVES_PER_STEP: usize = 4;
const MAX_OPEN_MOVES: usize = 16;
/// A move that takes longer has a large state, or a slow link or directory. So this bounds bytes too.
const SLOW_NS: Time = 50_000_000;
/// Its actor is waiting in a handler, and gives up its place.
const STUCK_NS: Time = 5_000_000_000;

fn step_ns(shards: usize) -> Time {
    shards.min(4) as Time * 1_000_000
}

pub(super) fn moves_per_round(shards: usize) -> u64 {
    ROUND / step_ns(shards) * MOVES_PER_STEP as u64
}

pub enum Prospect {
    /// With how busy it is.
    Busy(ActorId, u64),
    Slot(u32),
}

struct OpenQuota {
    quota: Quota,
    moved: u64,
    /// How many prospects it has had.
    looked: usize,
}

struct Begun {
    at: Time,
    is_slow: bool,
    /// Whether it went well, once it has ended.
    result: Rc<Cell<Option<bool>>>,
}

#[derive(Default)]
pub struct Shedder {
    pub(super) due: Option<Time>,
    /// The last is worked on.
    quotas: Vec<OpenQuota>,
    until: Time,
    busiest: Vec<(ActorId, u64)>,
    /// The slot that was looked at last.
    cursor: u32,
    begun: Vec<Begun>,
    /// The open moves that it may have beside one.
    window: usize,
}

impl Shedder {
    /// They replace the earlier ones.
    pub fn begin(&mut self, now: Time, quotas: Vec<Quota>, busiest: Vec<(ActorId, u64)>) {
        let open = |quota| OpenQuota { quota, moved: 0, looked: 0 };
        self.quotas = quotas.into_iter().rev().map(open).collect();
        (self.busiest, self.until, self.due) = (busiest, now + ROUND, Some(now));
    }

    /// How many moves may begin now.
    pub fn step(&mut self, now: Time, shards: usize) -> usize {
        if self.due.is_none_or(|due| due > now) {
            return 0;
        } else if self.quotas.is_empty() || now >= self.until {
            (self.due, self.quotas, self.busiest) = Default::default();
            return 0;
        }
        self.due = Some(now + step_ns(shards));
        self.begun.retain_mut(|it| {
            let result = it.result.get();
            let is_late = result.is_none() && now - it.at > SLOW_NS;
            if !it.is_slow && (is_late || result == Some(false)) {
                (it.is_slow, self.window) = (true, self.window / 2);
            } else if !it.is_slow && result.is_some() {
                self.window = (self.window + 1).min(MAX_OPEN_MOVES - 1);
            }
            result.is_none() && now - it.at < STUCK_NS
        });
        (self.window + 1).saturating_sub(self.begun.len()).min(self.pace(shards))
    }

    /// The fewest moves in each step that meet the quotas within their round.
    fn pace(&self, shards: usize) -> usize {
        let moves = |OpenQuota { quota, .. }: &OpenQuota| match quota.measure {
            Measure::Actors => quota.amount,
            Measure::Busy => moves_per_round(shards),
        };
        let all: u64 = self.quotas.iter().map(moves).sum();
        (all.div_ceil(ROUND / step_ns(shards)) as usize).clamp(1, MOVES_PER_STEP)
    }

    /// The next actor to look at, among so many `slots`, and the quota that it would be for.
    pub fn next_prospect(&mut self, slots: u32) -> Option<(Quota, Prospect)> {
        loop {
            let open = self.quotas.last_mut()?;
            let prospect = match open.quota.measure {
                _ if open.moved >= open.quota.amount => None,
                Measure::Busy => self.busiest.get(open.looked).map(|it| Prospect::Busy(it.0, it.1)),
                Measure::Actors => (open.looked < slots as usize).then(|| {
                    self.cursor = (self.cursor + 1) % slots;
                    Prospect::Slot(self.cursor)
                }),
            };
            open.looked += 1;
            match prospect {
                Some(prospect) => return Some((open.quota, prospect)),
                None => _ = self.quotas.pop(),
            }
        }
    }

    /// Whether the last prospect's quota has room for it.
    pub fn fits(&self, weight: u64) -> bool {
        let Some(&OpenQuota { quota, moved, .. }) = self.quotas.last() else { return false };
        // One that is too heavy for the quota may still go alone, or two hot actors would never be parted.
        let room = if moved == 0 { quota.largest } else { quota.amount * 6 / 5 };
        moved + weight <= room.min(quota.largest)
    }

    /// Counts the last prospect against its quota. Gives what must hear of its move's end.
    pub fn admit(&mut self, now: Time, weight: u64) -> impl FnOnce(Answer) + use<> {
        self.quotas.last_mut().expect("it has given a prospect").moved += weight;
        let result = Rc::<Cell<_>>::default();
        self.begun.push(Begun { at: now, is_slow: false, result: result.clone() });
        move |answer: Answer| result.set(Some(answer.is_ok()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The weights that are moved, of these in their order.
    fn shed(amount: u64, largest: u64, weights: &[u64]) -> Vec<u64> {
        let (mut shedder, mut moved) = (Shedder::default(), Vec::new());
        let quota = Quota { to: (0, Some(1)), measure: Measure::Busy, amount, largest };
        shedder.begin(0, vec![quota], weights.iter().map(|&it| (ActorId::new(it), it)).collect());
        while let Some((_, Prospect::Busy(_, weight))) = shedder.next_prospect(0) {
            if shedder.fits(weight) {
                drop(shedder.admit(0, weight));
                moved.push(weight);
            }
        }
        moved
    }

    #[test]
    fn one_hot_actor_stays_and_two_are_parted() {
        assert_eq!(shed(37, 60, &[95, 3, 2]), [3, 2]);
        assert_eq!(shed(37, 60, &[50, 50]), [50]);
        assert_eq!(shed(37, 60, &[10; 10]), [10; 4]);
    }

    #[test]
    fn a_quota_is_spread_over_its_round() {
        let pace = |measure, amount, shards| {
            let (mut shedder, to) = (Shedder::default(), (1, None));
            shedder.begin(0, vec![Quota { to, measure, amount, largest: amount }], Vec::new());
            shedder.pace(shards)
        };
        assert_eq!([10, 1000, 2000, 9000].map(|it| pace(Measure::Actors, it, 1)), [1, 2, 4, 4]);
        assert_eq!((pace(Measure::Actors, 500, 2), pace(Measure::Busy, 10, 1)), (2, 4));
    }

    #[test]
    fn quick_moves_widen_the_window_and_slow_ones_narrow_it() {
        let mut shedder = Shedder::default();
        let quota = Quota { to: (1, None), measure: Measure::Actors, amount: 2000, largest: 2000 };
        shedder.begin(0, vec![quota], Vec::new());
        let mut step = |millis: Time, ends: bool| {
            let room = shedder.step(millis * 1_000_000, 1);
            let begun: Vec<_> = (0..room).map(|_| shedder.admit(millis * 1_000_000, 1)).collect();
            let ok = || Ok(crate::protocol::data::Value::new(()));
            begun.into_iter().filter(|_| ends).for_each(|on_end| on_end(ok()));
            room
        };
        assert_eq!([0, 1, 2, 3].map(|at| step(at, true)), [1, 2, 4, 4]);
        assert_eq!([4, 5, 6, 7, 99].map(|at| step(at, false)), [4, 4, 4, 0, 0]);
    }
}
