//! Figures as a person reads them.

/// Three significant digits.
pub fn time(ns: u64) -> String {
    let (value, unit) = match ns {
        0..1_000 => return format!("{ns} ns"),
        1_000..999_500 => (ns as f64 / 1e3, "µs"),
        999_500..999_500_000 => (ns as f64 / 1e6, "ms"),
        _ => (ns as f64 / 1e9, "s "),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_keep_three_digits_across_units() {
        let shown = [999, 1_000, 9_996, 99_960, 999_499, 999_500, 620_000_000].map(time);
        assert_eq!(
            shown,
            ["999 ns", "1.00 µs", "10.0 µs", "100 µs", "999 µs", "1.00 ms", "620 ms"]
        );
    }
}
