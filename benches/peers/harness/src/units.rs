//! What a figure counts, and how it is shown.

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    PerSecond,
    Nanos,
    Bytes,
    Share,
    Count,
}

impl Unit {
    /// A reading's further figures end their names with their unit. Gives the two parts.
    pub fn of_detail(name: &str) -> (&str, Self) {
        let split = |unit: Self| Some((name.strip_suffix(unit.name())?.strip_suffix('_')?, unit));
        let units = [Self::PerSecond, Self::Nanos, Self::Bytes, Self::Share];
        units.into_iter().find_map(split).unwrap_or((name, Self::Count))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::PerSecond => "per_s",
            Self::Nanos => "ns",
            Self::Bytes => "bytes",
            Self::Share => "share",
            Self::Count => "count",
        }
    }

    /// How many times as good `value` is as `other`.
    pub fn advantage(self, value: f64, other: f64) -> f64 {
        if self == Self::PerSecond { value / other } else { other / value }
    }

    pub fn show(self, value: f64) -> String {
        let steps: &[_] = match self {
            Self::PerSecond => &["/s", " k/s", " M/s", " G/s"],
            Self::Nanos => &[" ns", " µs", " ms", " s"],
            Self::Count => &["", " k", " M"],
            Self::Bytes => return format!("{value:.0} B"),
            Self::Share => return format!("{:.0}%", 100.0 * value),
        };
        let step = ((value.max(1.0).log10() + 1e-9) as usize / 3).min(steps.len() - 1);
        format!("{}{}", short(value / 1000f64.powi(step as i32)), steps[step])
    }
}

/// To three significant digits, or as a whole number.
pub fn short(value: f64) -> String {
    let decimals = (2.0 - value.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{value:.decimals$}").parse::<f64>().expect("it was a number").to_string()
}
