//! What was measured, round by round.

use crate::units::Unit;
use crate::workloads::Workload;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The name of a reading's main figure.
pub const VALUE: &str = "value";
pub const PEERS: [&str; 9] = [
    "tokio",
    "actix",
    "ractor",
    "kameo",
    "xtra",
    "elfo",
    "aetherflow",
    "stakker",
    "fastwebsockets",
];

pub type Round = BTreeMap<String, f64>;

/// One system in one setting, at one size.
#[derive(Serialize, Deserialize)]
pub struct Series {
    pub system: String,
    pub setting: String,
    pub size: u64,
    pub rounds: Vec<Round>,
    /// It was far behind another setting of its system, and left out of later rounds.
    pub dropped: bool,
    pub failure: Option<String>,
}

pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl Iterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<_> = values.collect();
        values.sort_by(f64::total_cmp);
        let (&least, &most) = (values.first()?, values.last()?);
        let median = values[values.len() / 2].midpoint(values[(values.len() - 1) / 2]);
        Some(Self { least, median, most })
    }

    pub fn range(&self, show: impl Fn(f64) -> String) -> String {
        format!("{} to {}", show(self.least), show(self.most))
    }
}

impl Series {
    pub fn values(&self, metric: &str) -> impl Iterator<Item = f64> {
        self.rounds.iter().filter_map(move |round| round.get(metric).copied())
    }

    /// A series that failed a check in any round has no figures.
    pub fn spread(&self, metric: &str) -> Option<Spread> {
        Spread::of(self.values(metric)).filter(|_| self.failure.is_none())
    }

    pub fn median(&self, metric: &str) -> Option<f64> {
        Some(self.spread(metric)?.median)
    }

    /// The medians of all but the main figure.
    pub fn details(&self) -> BTreeMap<&str, f64> {
        let names = self.rounds.iter().flat_map(Round::keys).filter(|&name| name != VALUE);
        names.filter_map(|name| Some((name.as_str(), self.median(name)?))).collect()
    }

    /// Whether an open loop got clearly less through than it offered.
    pub fn is_saturated(&self) -> bool {
        self.median("reached_per_s").is_some_and(|reached| reached < 0.9 * self.size as f64)
    }

    pub fn is_peer(&self) -> bool {
        PEERS.iter().any(|peer| self.system.starts_with(peer))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Measured {
    pub name: String,
    pub series: Vec<Series>,
}

impl Measured {
    pub fn workload(&self) -> &'static Workload {
        Workload::named(&self.name).expect("only known workloads are measured or loaded")
    }

    pub fn unit(&self, metric: &str) -> Unit {
        if metric == VALUE { self.workload().unit } else { Unit::of_detail(metric).1 }
    }

    pub fn best(&self, metric: &str, among: impl Fn(&Series) -> bool) -> Option<&Series> {
        let score = |value| self.unit(metric).advantage(value, 1.0);
        let candidates = self.series.iter().filter(|series| !series.dropped && among(series));
        let scored = candidates.filter_map(|series| Some((score(series.median(metric)?), series)));
        scored.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, series)| series)
    }

    /// Each system's best setting, at each size.
    pub fn figures(&self) -> impl Iterator<Item = &Series> {
        self.series.iter().filter(|&series| {
            let alike =
                |other: &Series| (&other.system, other.size) == (&series.system, series.size);
            self.best(VALUE, alike).is_some_and(|best| std::ptr::eq(best, series))
        })
    }

    pub fn failures(&self) -> impl Iterator<Item = String> {
        self.series.iter().filter_map(|Series { system, setting, size, failure, .. }| {
            Some(format!(
                "{} on {system} ({setting}; size {size}): {}",
                self.name,
                failure.as_ref()?
            ))
        })
    }
}

pub fn find<'a>(all: &[&'a Measured], name: &str) -> Option<&'a Measured> {
    all.iter().copied().find(|measured| measured.name == name)
}
