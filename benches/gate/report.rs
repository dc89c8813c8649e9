//! The figures of each round, and the table that sums them up.

use crate::client::Outcome;
use crate::{BUSY, SINGLE};

/// One server's figures, round by round.
pub struct Series {
    name: &'static str,
    rates: Vec<f64>,
    p50: Vec<f64>,
    p99: Vec<f64>,
}

impl Series {
    pub fn new(name: &'static str) -> Self {
        Self { name, rates: Vec::new(), p50: Vec::new(), p99: Vec::new() }
    }

    pub fn add(&mut self, busy: &Outcome, single: &Outcome) {
        let micros = |quantile| single.turns.value_at_quantile(quantile) as f64 / 1e3;
        self.rates.push(busy.per_second / 1e6);
        self.p50.push(micros(0.5));
        self.p99.push(micros(0.99));
    }
}

/// Compares the last series with each of the others.
pub fn print(series: &[Series]) {
    let (waypost, others) = series.split_last().expect("there are servers");
    let [busy, single] =
        [BUSY, SINGLE].map(|load| format!("{} x {}", load.connections, load.in_flight));
    let row = |name: &str, [rate, p50, p99]: [String; 3]| {
        println!("{name:<20}{rate:<24}{p50:<26}{p99}");
    };
    println!("64-byte frames; connections x requests in flight on each.");
    println!("Median (least to most) of {} rounds.\n", waypost.rates.len());
    row("", [format!("{busy}, M/s"), format!("{single} p50, µs"), format!("{single} p99, µs")]);
    for Series { name, rates, p50, p99 } in series {
        row(name, [spread(rates, 2), spread(p50, 1), spread(p99, 1)]);
    }
    println!();
    for other in others {
        // Round by round, since the machine's speed drifts.
        let ratios: Vec<_> = waypost.rates.iter().zip(&other.rates).map(|(a, b)| a / b).collect();
        println!("{} / {} at {busy}: {}", waypost.name, other.name, spread(&ratios, 2));
    }
}

fn spread(values: &[f64], digits: usize) -> String {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let (least, median, most) = (sorted[0], sorted[sorted.len() / 2], sorted[sorted.len() - 1]);
    format!("{median:.digits$} ({least:.digits$} to {most:.digits$})")
}
