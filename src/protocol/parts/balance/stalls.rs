//! Levelling the counts of nodes when some cannot give their part, as with actors that were placed by hand.
//! They are left out of the mean, or the others would stop at it and leave a new node nearly empty.

use super::transfers::{Party, Transfer, transfers};
use crate::protocol::data::{MemberId, Time};
use std::collections::BTreeMap;

/// Longer than a moved actor rests.
const STALL_NS: Time = 12_000_000_000;

/// For each node that should give actors: since when it has hardly done so, and its count then.
#[derive(Default)]
pub struct Stalls(BTreeMap<MemberId, (Time, u64)>);

fn band(share: f64, _shards: f64) -> f64 {
    (share / 20.0).max(1.5)
}

impl Stalls {
    /// Gives when to ask again, and what the node with the index `from` has to give.
    pub fn plan(
        &mut self,
        now: Time,
        members: &[MemberId],
        parties: &[Party],
        from: usize,
    ) -> (Option<Time>, Vec<Transfer>) {
        let earlier = std::mem::take(&mut self.0);
        let mut active: Vec<usize> = (0..parties.len()).collect();
        loop {
            let among: Vec<_> = active.iter().map(|&at| parties[at]).collect();
            let mut stalled = Vec::new();
            for (nth, &at) in active.iter().enumerate().filter(|it| *it.1 != from) {
                let owed: u64 = transfers(&among, nth, band).iter().map(|it| it.amount).sum();
                let count = parties[at].amount;
                let stands = |&(_, then): &(Time, u64)| count + owed / 20 >= then;
                if owed > 0 {
                    let mark = earlier.get(&members[at]).copied().filter(stands);
                    let (since, _) =
                        *self.0.entry(members[at]).or_insert(mark.unwrap_or((now, count)));
                    stalled.extend((since + STALL_NS <= now).then_some(at));
                }
            }
            if stalled.is_empty() {
                let own = active.binary_search(&from).expect("it is never left out");
                let part = transfers(&among, own, band).into_iter();
                let due = self.0.values().map(|it| it.0 + STALL_NS).filter(|&due| due > now).min();
                return (due, part.map(|it| Transfer { to: active[it.to], ..it }).collect());
            }
            active.retain(|at| !stalled.contains(at));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_node_at_the_mean_gives_once_the_fullest_has_not_for_long() {
        let mut stalls = Stalls::default();
        let mut plan = |now, counts: [u64; 3]| {
            let parties = counts.map(|amount| Party { amount, shards: 1 });
            let (due, part) = stalls.plan(now, &[7, 8, 9], &parties, 1);
            (due, part.iter().map(|it| (it.to, it.amount)).collect::<Vec<_>>())
        };
        assert_eq!(plan(0, [1900, 1000, 100]), (Some(STALL_NS), vec![]));
        assert_eq!(plan(STALL_NS, [1800, 1000, 200]), (Some(2 * STALL_NS), vec![]));
        assert_eq!(plan(2 * STALL_NS, [1800, 1000, 200]), (None, vec![(2, 400)]));
        assert_eq!(plan(3 * STALL_NS, [1800, 600, 600]), (None, vec![]));
    }
}
