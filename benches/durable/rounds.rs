//! How much is measured, and how rounds are summed up.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Scale {
    pub rounds: usize,
    pub clients: u64,
    pub window: Duration,
    pub rows: u64,
    pub samples: usize,
}

impl Scale {
    pub const FULL: Self = Self {
        rounds: 5,
        clients: 1000,
        window: Duration::from_secs(1),
        rows: 100_000,
        samples: 1000,
    };
    pub const CHECK: Self =
        Self { rounds: 1, clients: 10, window: Duration::from_millis(50), rows: 2000, samples: 20 };
}

/// Gives each system's figures. The one that goes first changes from round to round.
pub fn in_turns<const N: usize>(
    rounds: usize,
    mut trial: impl FnMut(usize) -> f64,
) -> [Vec<f64>; N] {
    let mut figures = [const { Vec::new() }; N];
    for system in (0..rounds).flat_map(|round| (0..N).map(move |turn| (round + turn) % N)) {
        figures[system].push(trial(system));
    }
    figures
}

pub fn quantile(figures: &[f64], share: f64) -> f64 {
    let mut sorted = figures.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() - 1) as f64 * share).round() as usize]
}

fn print(label: &str, figures: &[f64], digits: usize) {
    let [least, median, most] = [0.0, 0.5, 1.0].map(|share| quantile(figures, share));
    println!("  {label:<62}{median:>9.digits$} ({least:.digits$} to {most:.digits$})");
}

pub fn print_figures(label: &str, figures: &[f64]) {
    print(label, figures, 0);
}

/// Round by round.
pub fn print_ratios(label: &str, ours: &[f64], theirs: &[f64]) {
    print(label, &Vec::from_iter(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs)), 2);
}
