//! A run's histograms in HdrHistogram's interval log format, for that project's own tools.

use std::time::Duration;

use hdrhistogram::serialization::V2DeflateSerializer;
use hdrhistogram::serialization::interval_log::{IntervalLogWriterBuilder, Tag};

use super::summary::Summary;

/// The format's readers expect the column of maxima in milliseconds.
const NS_PER_MS: f64 = 1e6;

/// One interval for each tag, which covers the whole load.
pub fn render(summary: &Summary) -> anyhow::Result<Vec<u8>> {
    let (mut log, mut serializer) = (Vec::new(), V2DeflateSerializer::new());
    let mut writer = IntervalLogWriterBuilder::new()
        .add_comment("[Histogram log format version 1.3]")
        .add_comment("Values are nanoseconds.")
        .with_start_time(summary.started)
        .with_base_time(summary.started)
        .with_max_value_divisor(NS_PER_MS)
        .begin_log_with(&mut log, &mut serializer)?;
    let length = Duration::from_secs_f64(summary.seconds);
    for (prefix, paths) in [("", &summary.paths), ("round_trip.", &summary.round_trips)] {
        for (name, latency) in paths.named() {
            let tag = format!("{prefix}{name}");
            writer.write_histogram(&latency.histogram, Duration::ZERO, length, Tag::new(&tag))?;
        }
    }
    Ok(log)
}
