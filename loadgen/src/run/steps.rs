//! One player's Steps, and the check of each tally that it reports.
//!
//! A Step's value follows from its position, so nothing is stored per Step.

use std::cmp::Ordering;

use super::findings::{Fault, Faults};
use super::wire::Tally;

pub struct Steps {
    player: u64,
    sent: u64,
    checked: u64,
    /// What the player reported after `checked` Steps. Going on from there, and not from what it
    /// should have been, keeps one fault from spoiling every later tally.
    reported: Tally,
    /// While tallies keep disagreeing: how many Steps the player has too many. A Step that was
    /// overtaken first looks lost, so the fault is named only when they agree again.
    surplus: Option<i64>,
}

impl Steps {
    pub fn new(player: u64) -> Self {
        Self { player, sent: 0, checked: 0, reported: Tally::default(), surplus: None }
    }

    pub fn sent(&self) -> u64 {
        self.sent
    }

    pub fn next_value(&mut self) -> u64 {
        self.sent += 1;
        value(self.player, self.sent)
    }

    /// Checks a tally that should cover the first `steps` Steps.
    pub fn check(&mut self, steps: u64, reported: Tally, faults: &mut Faults) {
        if steps < self.checked {
            // This reply was overtaken, which the ledger has counted.
            return;
        }
        let mut expected = self.reported;
        (self.checked + 1..=steps).for_each(|position| expected.fold(value(self.player, position)));
        if reported == expected {
            self.conclude(faults);
        } else {
            let surplus = reported.count.wrapping_sub(expected.count).cast_signed();
            self.surplus = Some(self.surplus.unwrap_or(0).wrapping_add(surplus));
        }
        (self.checked, self.reported) = (steps, reported);
    }

    /// Counts the disagreement that is still open, if there is one.
    pub fn conclude(&mut self, faults: &mut Faults) {
        let Some(surplus) = self.surplus.take() else { return };
        let (fault, what) = match surplus.cmp(&0) {
            Ordering::Less => (Fault::Lost, "too few Steps"),
            Ordering::Greater => (Fault::Repeated, "too many Steps"),
            Ordering::Equal => (Fault::Reordered, "Steps out of order"),
        };
        let example = format_args!("the tally of player {} shows {what}", self.player);
        faults.add(fault, surplus.unsigned_abs().max(1), example);
    }
}

/// The multiplier is odd, so no two positions share a value.
pub fn value(player: u64, position: u64) -> u64 {
    position.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ player
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The player handles the Steps at these positions, and reports after each one.
    fn faults_after(handled: &[u64]) -> [u64; 3] {
        let (mut steps, mut tally, mut faults) =
            (Steps::new(7), Tally::default(), Faults::default());
        for &position in handled {
            tally.fold(value(7, position));
            steps.check(position, tally, &mut faults);
        }
        steps.conclude(&mut faults);
        [faults.lost, faults.repeated, faults.reordered]
    }

    #[test]
    fn each_mishap_is_counted_once_under_its_own_name() {
        assert_eq!(faults_after(&[1, 2, 3, 4, 5]), [0, 0, 0]);
        assert_eq!(faults_after(&[1, 3, 4, 5]), [1, 0, 0]);
        assert_eq!(faults_after(&[1, 2, 2, 3, 4]), [0, 1, 0]);
        assert_eq!(faults_after(&[1, 3, 2, 4, 5]), [0, 0, 1]);
    }

    #[test]
    fn a_loss_and_a_later_repeat_do_not_cancel() {
        assert_eq!(faults_after(&[1, 3, 4, 5, 5]), [1, 1, 0]);
    }
}
