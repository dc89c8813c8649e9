//! One player's clicks on the map, which stand in for Steps: each point spells the click's number,
//! and the unit pushes it back with the point that it came from.

use std::collections::BTreeSet;

use super::wire::{Click, Walk};
use crate::run::findings::{Fault, Faults};

/// A float holds this many bits exactly.
const BITS: u32 = f32::MANTISSA_DIGITS;
/// A click that this many others have overtaken counts as lost.
const MAX_OVERDUE: usize = 1024;

#[derive(Default)]
pub struct Clicks {
    sent: u64,
    highest_heard: u64,
    last_heard: u64,
    /// Skipped so far, and so either lost or reordered.
    overdue: BTreeSet<u64>,
    /// The clicks up to here were sent before a request that has been answered.
    due: u64,
}

impl Clicks {
    pub fn sent(&self) -> u64 {
        self.sent
    }

    pub fn next_click(&mut self) -> Click {
        self.sent += 1;
        Click { x: (self.sent % (1 << BITS)) as f32, z: (self.sent >> BITS) as f32 }
    }

    pub fn note_answer_behind(&mut self, clicks: u64) {
        self.due = self.due.max(clicks);
    }

    pub fn check(&mut self, walk: &Walk, faults: &mut Faults) {
        let to = match (&walk.xs[..], &walk.zs[..]) {
            (&[x], &[z]) => number(x, z),
            _ => 0,
        };
        if !(1..=self.sent).contains(&to) {
            return faults.add(Fault::Wrong, 1, format_args!("a unit walked where nobody clicked"));
        }
        let last = std::mem::replace(&mut self.last_heard, to);
        let is_new = to > self.highest_heard;
        if is_new {
            self.skip_to(to, faults);
        }
        if self.overdue.remove(&to) || (is_new && to <= self.due) {
            faults.add(Fault::Reordered, 1, format_args!("click {to} was overtaken"));
        } else if !is_new {
            faults.add(Fault::Repeated, 1, format_args!("click {to} was walked twice"));
        } else if ![last, to - 1].contains(&number(walk.x, walk.z)) {
            faults.add(Fault::Wrong, 1, format_args!("a unit forgot its place at click {to}"));
        }
    }

    /// No more pushes will come.
    pub fn conclude(&mut self, faults: &mut Faults) {
        let lost = self.overdue.len() as u64 + self.sent - self.highest_heard;
        if lost > 0 {
            let first = self.overdue.first().map_or(self.highest_heard + 1, |&first| first);
            faults.add(Fault::Lost, lost, format_args!("click {first} was never walked"));
        }
        (self.overdue, self.highest_heard) = (BTreeSet::new(), self.sent);
    }

    fn skip_to(&mut self, heard: u64, faults: &mut Faults) {
        for skipped in self.highest_heard + 1..heard {
            if self.overdue.len() == MAX_OVERDUE
                && let Some(oldest) = self.overdue.pop_first()
            {
                faults.add(Fault::Lost, 1, format_args!("click {oldest} was never walked"));
            }
            self.overdue.insert(skipped);
        }
        self.highest_heard = heard;
    }
}

/// Where a unit starts is negative, and so reads as 0.
fn number(x: f32, z: f32) -> u64 {
    (z as u64) << BITS | x as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends four clicks, hears these walks, and counts lost, repeated, reordered and wrong.
    fn faults_after(answered_behind: u64, walks: &[(u8, u8)]) -> [u64; 4] {
        let (mut clicks, mut faults) = (Clicks { sent: 4, ..Clicks::default() }, Faults::default());
        clicks.note_answer_behind(answered_behind);
        for &(from, to) in walks {
            let walk = Walk { x: from.into(), z: 0.0, xs: vec![to.into()], zs: vec![0.0] };
            clicks.check(&walk, &mut faults);
        }
        clicks.conclude(&mut faults);
        [faults.lost, faults.repeated, faults.reordered, faults.wrong]
    }

    #[test]
    fn each_mishap_is_counted_once_under_its_own_name() {
        assert_eq!(faults_after(0, &[(0, 1), (1, 2), (2, 3), (3, 4)]), [0; 4]);
        assert_eq!(faults_after(0, &[(0, 1), (1, 3)]), [2, 0, 0, 0]);
        assert_eq!(faults_after(0, &[(0, 1), (1, 2), (2, 2), (2, 3), (3, 4)]), [0, 1, 0, 0]);
        assert_eq!(faults_after(0, &[(0, 2), (2, 1), (1, 3), (3, 4)]), [0, 0, 1, 0]);
        assert_eq!(faults_after(0, &[(1, 2), (0, 1), (2, 3), (3, 4)]), [0, 0, 1, 0]);
        assert_eq!(faults_after(1, &[(0, 1), (1, 2), (2, 3), (3, 4)]), [0, 0, 1, 0]);
        assert_eq!(faults_after(0, &[(0, 1), (1, 2), (0, 3), (3, 4), (4, 5)]), [0, 0, 0, 2]);
    }

    #[test]
    fn a_number_past_one_float_survives_the_wire() {
        let Click { x, z } = Clicks { sent: 1 << 40, ..Clicks::default() }.next_click();
        assert_eq!(number(x, z), (1 << 40) + 1);
    }
}
