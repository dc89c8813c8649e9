//! The range of a numeric flag.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

pub const MAX_SHARDS: usize = 256;

pub fn within<T>(range: RangeInclusive<T>) -> impl Fn(&str) -> Result<T, String> + Clone
where
    T: FromStr + PartialOrd + Display + Clone,
{
    move |text| {
        let value = text.parse().ok().filter(|value| range.contains(value));
        value.ok_or_else(|| format!("expected a number from {} to {}", range.start(), range.end()))
    }
}
