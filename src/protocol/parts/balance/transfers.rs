//! Who gives how much to whom. Every party works this out from the same figures, so they need no
//! agreement and do not all fill the same gap.

/// A node or a shard.
#[derive(Clone, Copy)]
pub struct Party {
    pub amount: u64,
    pub shards: u64,
}

#[derive(Debug, PartialEq)]
pub struct Transfer {
    /// An index of the parties.
    pub to: usize,
    pub amount: u64,
    /// What would make these two equal, and a fifth more.
    pub largest: u64,
}

/// What the party with the index `from` has to give. Nothing passes between two that are both within
/// the dead band, which `band` gives for a party's fair share and its shards.
pub fn transfers(parties: &[Party], from: usize, band: impl Fn(f64, f64) -> f64) -> Vec<Transfer> {
    let sum = |of: fn(&Party) -> u64| parties.iter().map(of).sum::<u64>() as f64;
    let mean = sum(|it| it.amount) / sum(|it| it.shards);
    let excess = |party: &Party| party.amount as f64 - mean * party.shards as f64;
    let is_outside =
        |it: &Party| excess(it).abs() > band(mean * it.shards as f64, it.shards as f64);

    // The excesses lie end to end on one line, and the deficits on another. Those that overlap are paired.
    let giver = &parties[from];
    let start: f64 = parties[..from].iter().map(|party| excess(party).max(0.0)).sum();
    let (start, end) = (start.round(), (start + excess(giver).max(0.0)).round());
    let (mut filled, mut all) = (0.0_f64, Vec::new());
    for (to, taker) in parties.iter().enumerate() {
        let before = filled.round();
        filled += (-excess(taker)).max(0.0);
        let amount = (end.min(filled.round()) - start.max(before)) as u64;
        let gap = (giver.amount * taker.shards).saturating_sub(taker.amount * giver.shards);
        let largest = gap * 6 / 5 / (giver.shards + taker.shards);
        if amount > 0 && largest > 0 && (is_outside(giver) || is_outside(taker)) {
            all.push(Transfer { to, amount: amount.min(largest), largest });
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each party's amount once all have given what they should, and the sum of that.
    fn levelled(before: &[(u64, u64)]) -> (Vec<u64>, u64) {
        let parties: Vec<_> =
            before.iter().map(|&(amount, shards)| Party { amount, shards }).collect();
        let (mut after, mut moved): (Vec<_>, _) = (before.iter().map(|it| it.0).collect(), 0);
        for from in 0..parties.len() {
            for it in transfers(&parties, from, |share, _| (share / 20.0).max(1.5)) {
                (after[from], moved) = (after[from] - it.amount, moved + it.amount);
                after[it.to] += it.amount;
            }
        }
        (after, moved)
    }

    #[test]
    fn the_fewest_moves_level_the_parties_by_their_shards() {
        assert_eq!(levelled(&[(150, 2), (150, 2), (0, 2)]), (vec![100; 3], 100));
        assert_eq!(levelled(&[(0, 1), (90, 1), (0, 1)]), (vec![30; 3], 60));
        assert_eq!(levelled(&[(100, 1), (0, 4)]), (vec![20, 80], 80));
    }

    #[test]
    fn a_newcomer_gets_its_share_also_from_many_that_each_have_less_than_one_too_many() {
        let (after, moved) = levelled(&[vec![(10, 1); 20], vec![(0, 1)]].concat());
        assert!(after.iter().all(|amount| (9..=10).contains(amount)), "{after:?}");
        assert_eq!(moved, after[20]);
    }

    #[test]
    fn nothing_moves_within_the_dead_band() {
        for level in [&[(104, 1), (100, 1), (96, 1)][..], &[(1, 1), (0, 1)], &[(0, 1), (0, 1)]] {
            assert_eq!(levelled(level).1, 0, "{level:?}");
        }
    }
}
