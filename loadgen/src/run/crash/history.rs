//! What one player was sent, and which tallies a crash may leave of that.

use std::collections::VecDeque;

use crate::run::findings::Fault;
use crate::run::steps;
use crate::run::wire::Tally;

/// A value that no tally has shown yet.
struct Open {
    position: u64,
    /// Its request was answered Ok, so no tally may pass it by.
    is_promised: bool,
}

pub struct History {
    player: u64,
    sent: u64,
    /// The longest tally that a reply has shown. Every later one must go on from it.
    shown: Tally,
    open: VecDeque<Open>,
    /// How many runs of values that were not promised one tally may pass by.
    max_gaps: usize,
}

impl History {
    pub fn new(player: u64, max_gaps: usize) -> Self {
        Self { player, sent: 0, shown: Tally::default(), open: VecDeque::new(), max_gaps }
    }

    pub fn open(&self) -> usize {
        self.open.len()
    }

    pub fn promised(&self) -> usize {
        self.open.iter().filter(|open| open.is_promised).count()
    }

    /// The next value, after its position.
    pub fn next(&mut self) -> (u64, u64) {
        self.sent += 1;
        self.open.push_back(Open { position: self.sent, is_promised: false });
        (self.sent, steps::value(self.player, self.sent))
    }

    pub fn promise(&mut self, position: u64) {
        let open = self.open.iter_mut().find(|open| open.position == position);
        open.into_iter().for_each(|open| open.is_promised = true);
    }

    /// Goes on from `tally`, whose last value must be that at `last` if given. Returns how many values
    /// it has added.
    pub fn show(&mut self, tally: Tally, last: Option<u64>) -> Result<u64, (Fault, String)> {
        let fits = |passed: usize| {
            last.is_none_or(|last| passed > 0 && self.open[passed - 1].position == last)
        };
        // The fewest gaps first, since each one more makes the search far longer.
        let mut allowances = 0..=self.max_gaps.min(self.open.len());
        let passed = allowances.find_map(|gaps| self.search(self.shown, 0, gaps, tally));
        let Some(passed) = passed.filter(|&passed| fits(passed)) else {
            return Err(self.blame(tally));
        };
        self.open.drain(..passed);
        Ok(tally.count - std::mem::replace(&mut self.shown, tally).count)
    }

    /// What is still open must never show from now on.
    pub fn write_off(&mut self) {
        self.open.clear();
    }

    /// How many open values lie up to the end of `goal`, if those from `at` on can turn `tally` into it.
    fn search(&self, mut tally: Tally, at: usize, gaps: usize, goal: Tally) -> Option<usize> {
        for (index, open) in self.open.iter().enumerate().skip(at) {
            if tally.count >= goal.count {
                return (tally == goal).then_some(index);
            }
            if gaps > 0 {
                let skippable = self.open.range(index..).take_while(|it| !it.is_promised).count();
                let mut ends = index + 1..=index + skippable;
                if let Some(passed) = ends.find_map(|end| self.search(tally, end, gaps - 1, goal)) {
                    return Some(passed);
                }
            }
            tally.fold(steps::value(self.player, open.position));
        }
        (tally == goal).then_some(self.open.len())
    }

    fn blame(&self, Tally { count, .. }: Tally) -> (Fault, String) {
        let (player, shown) = (self.player, self.shown.count);
        let at_most = shown + self.open.len() as u64;
        let (fault, what) = if count < shown {
            (Fault::Lost, format!("but a reply has shown {shown}"))
        } else if count > at_most {
            (Fault::Repeated, format!("but can have been sent only {at_most}"))
        } else {
            (Fault::Wrong, format!("which are not the {shown} shown and then those sent, in order"))
        };
        (fault, format!("player {player} has {count} Steps, {what}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of six values, a reply has shown two. Judges a tally of those at `positions`.
    fn judge(max_gaps: usize, promised: &[u64], positions: &[u64]) -> Result<u64, Fault> {
        let tally = |positions: &[u64]| {
            let mut tally = Tally::default();
            positions.iter().for_each(|&position| tally.fold(steps::value(7, position)));
            tally
        };
        let mut history = History::new(7, max_gaps);
        (0..6).for_each(|_| _ = history.next());
        assert_eq!(history.show(tally(&[1, 2]), Some(2)), Ok(2));
        assert!(history.show(tally(&[1, 2, 3]), Some(4)).is_err(), "it lacks its own Step");
        promised.iter().for_each(|&position| history.promise(position));
        history.show(tally(positions), None).map_err(|(fault, _)| fault)
    }

    #[test]
    fn any_prefix_from_the_one_shown_is_right() {
        for length in 2..=6 {
            assert_eq!(judge(0, &[], &Vec::from_iter(1..=length)), Ok(length - 2));
        }
    }

    #[test]
    fn a_step_that_is_gone_repeated_or_swapped_is_a_fault() {
        assert_eq!(judge(3, &[], &[1]), Err(Fault::Lost));
        assert_eq!(judge(3, &[], &[1, 2, 3, 4, 5, 6, 6]), Err(Fault::Repeated));
        for positions in [&[1, 3, 4][..], &[1, 2, 3, 3], &[1, 2, 4, 3], &[2, 1]] {
            assert_eq!(judge(3, &[], positions), Err(Fault::Wrong), "{positions:?}");
        }
    }

    #[test]
    fn a_gap_needs_an_allowance_and_holds_nothing_that_was_promised() {
        assert_eq!(judge(0, &[], &[1, 2, 5]), Err(Fault::Wrong));
        assert_eq!(judge(1, &[5], &[1, 2, 5]), Ok(1));
        assert_eq!(judge(1, &[], &[1, 2, 4, 6]), Err(Fault::Wrong));
        assert_eq!(judge(2, &[], &[1, 2, 4, 6]), Ok(2));
        assert_eq!(judge(3, &[4], &[1, 2, 5]), Err(Fault::Wrong));
    }
}
