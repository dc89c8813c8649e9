//! Has the systems take turns at a workload.

use crate::figures::{Measured, Series, VALUE};
use crate::trials::run_apart;
use crate::workloads::Workload;
use kit::Entry;
use std::time::{Duration, Instant};

/// A peer's setting leaves once it has had this many rounds and is this far behind the peer's best.
const TRIAL_ROUNDS: usize = 2;
const FAR_BEHIND: f64 = 0.75;

#[derive(Clone, clap::Args)]
pub struct Effort {
    /// Fewer and shorter rounds
    #[arg(long, global = true)]
    pub quick: bool,
    /// Exactly this many rounds, however long they take
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: Option<u16>,
}

impl Effort {
    /// The most rounds, the length of one, and the time that one size may take in all.
    fn plan(&self, workload: &Workload) -> (usize, Duration, Duration) {
        let (rounds, millis, seconds) = match (self.quick, workload.is_curve()) {
            (true, false) => (3, 50, 6),
            (false, false) => (7, 200, 17),
            (true, true) => (1, 50, 0),
            (false, true) => (3, 150, 6),
        };
        let length = Duration::from_millis(millis).mul_f64(workload.weight);
        match self.rounds {
            Some(rounds) => (rounds.into(), length, Duration::MAX),
            None => (rounds, length, Duration::from_secs(seconds)),
        }
    }
}

pub fn measure(workload: &'static Workload, mut entries: Vec<&Entry>, effort: &Effort) -> Measured {
    let mut series = Vec::new();
    for &size in workload.sizes {
        entries.retain(|entry| !workload.is_curve() || size <= entry.max_size);
        let point = measure_at(workload, size, &entries, effort).series;
        let ended = |series: &Series| series.is_saturated() || series.failure.is_some();
        // A curve is about Waypost, so it ends where Waypost's does.
        let over = point.iter().any(|series| series.system == "waypost" && ended(series));
        let going = entries.iter().zip(&point).filter(|(_, series)| !over && !ended(series));
        entries = going.map(|(&entry, _)| entry).collect();
        series.extend(point);
    }
    Measured { name: workload.name.into(), series }
}

fn measure_at(workload: &Workload, size: u64, entries: &[&Entry], effort: &Effort) -> Measured {
    let (rounds, length, allowance) = effort.plan(workload);
    // Starting the peers' idle actors would take much of a quick run.
    let fewer = if effort.quick && !workload.is_curve() { 5 } else { 1 };
    let series = entries.iter().map(|entry| Series {
        system: entry.system.into(),
        setting: entry.setting.clone(),
        size: size.min(entry.max_size / fewer),
        rounds: Vec::new(),
        dropped: false,
        failure: None,
    });
    let mut point = Measured { name: workload.name.into(), series: series.collect() };
    let (began, mut took) = (Instant::now(), vec![Duration::ZERO; entries.len()]);
    for round in 0..rounds {
        if round >= TRIAL_ROUNDS {
            drop_slow_settings(&mut point);
        }
        let is_in = |series: &Series| !series.dropped && series.failure.is_none();
        let mut order: Vec<_> = (0..entries.len()).filter(|&at| is_in(&point.series[at])).collect();
        let expected = order.iter().map(|&at| took[at]).sum();
        if order.is_empty() || round > 0 && began.elapsed() + expected > allowance {
            break;
        }
        // No system is always first, or always follows the same one.
        let first = round / 2 % order.len();
        order.rotate_left(first);
        if round % 2 == 1 {
            order.reverse();
        }
        for at in order {
            let (series, began) = (&mut point.series[at], Instant::now());
            match run_apart(entries[at], series.size, length) {
                Ok(round) => series.rounds.push(round),
                Err(error) => series.failure = Some(format!("{error:#}")),
            }
            took[at] = began.elapsed();
        }
    }
    point
}

fn drop_slow_settings(point: &mut Measured) {
    let unit = point.unit(VALUE);
    for at in 0..point.series.len() {
        let series = &point.series[at];
        let best = point.best(VALUE, |other| other.system == series.system);
        // Even its best round, so that one disturbed round does not put a good setting out.
        let is_slow = best.and_then(|best| best.median(VALUE)).is_some_and(|best| {
            series.values(VALUE).all(|value| unit.advantage(value, best) < FAR_BEHIND)
        });
        point.series[at].dropped |= is_slow && series.is_peer();
    }
}
