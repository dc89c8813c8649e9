//! One measurement of one system, which has a process to itself.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Trial {
    /// How long to measure, after the warm-up.
    pub duration: Duration,
    /// What the workload varies: actors, bytes, or events a second.
    pub size: u64,
    /// Whether this is the trial's second process.
    pub far_side: bool,
}

impl Trial {
    pub fn warm_up(&self) -> Duration {
        self.duration / 4
    }
}

/// The workload's figure under the name `value`, and any others that explain it.
pub struct Reading(pub Vec<(&'static str, f64)>);

impl Reading {
    pub fn new(value: f64) -> Self {
        Self(vec![("value", value)])
    }

    pub fn and(mut self, name: &'static str, value: f64) -> Self {
        self.0.push((name, value));
        self
    }
}

/// One way for one system to do one workload.
pub struct Entry {
    pub workload: &'static str,
    pub system: &'static str,
    pub setting: String,
    /// The largest [`Trial::size`] that it has the memory and the time for.
    pub max_size: u64,
    pub run: Box<dyn Fn(&Trial) -> Reading>,
}

impl Entry {
    pub fn new(
        workload: &'static str,
        system: &'static str,
        setting: impl Into<String>,
        run: impl Fn(&Trial) -> Reading + 'static,
    ) -> Self {
        Self { workload, system, setting: setting.into(), max_size: u64::MAX, run: Box::new(run) }
    }

    pub fn up_to(self, max_size: u64) -> Self {
        Self { max_size, ..self }
    }
}
