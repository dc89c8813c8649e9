//! What a run leaves in its directory, and `loadgen compare`, which reads it back.

use std::fs;
use std::path::Path;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hdrhistogram::Histogram;
use hdrhistogram::serialization::Deserializer;
use hdrhistogram::serialization::interval_log::{IntervalLogIterator, LogEntry};
use serde_json::Value;

use crate::process::{Run, loadgen};
use crate::refusals::assert_refused;

/// Written by `loadgen run` in format 1, and never to be changed.
const FIXTURE: &str = include_str!("fixtures/summary-format-1.json");

fn compare(a: &Path, b: &Path) -> String {
    let output = loadgen("compare").args([a, b]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let table = String::from_utf8(output.stdout).unwrap();
    table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
}

#[track_caller]
fn assert_keeps_keys(old: &Value, new: &Value) {
    for (key, value) in old.as_object().into_iter().flatten() {
        let kept = new.get(key).unwrap_or_else(|| panic!("{key} is gone"));
        let same_type = std::mem::discriminant(value) == std::mem::discriminant(kept);
        assert!(same_type, "{key} was {value} and is {kept}");
        assert_keeps_keys(value, kept);
    }
}

#[test]
fn the_log_and_the_plot_hold_what_the_summary_says() {
    let run = Run::clean("--scenario migrate --shards 2 --seconds 0.3 --connections 8");
    let log = fs::read(run.out.join("latency.hlog")).unwrap();
    let plot = fs::read_to_string(run.out.join("latency.svg")).unwrap();
    let mut tags = Vec::new();
    for entry in IntervalLogIterator::new(&log) {
        let LogEntry::Interval(interval) = entry.unwrap() else { continue };
        let encoded = BASE64_STANDARD.decode(interval.encoded_histogram()).unwrap();
        let histogram: Histogram<u64> = Deserializer::new().deserialize(&mut &encoded[..]).unwrap();
        let tag = interval.tag().unwrap().as_str();
        let (group, path) = tag.split_once('.').map_or(("paths", tag), |(_, p)| ("round_trips", p));
        let figure = |key| run.count(&format!("{group}/{path}/{key}"));
        assert_eq!(histogram.len(), figure("count"), "{tag}");
        assert_eq!(histogram.value_at_quantile(0.99), figure("p99_ns"), "{tag}");
        assert_eq!(interval.duration(), Duration::from_millis(300));
        let legend = format!("{path} ({})", indicatif::HumanCount(histogram.len()));
        assert!(plot.contains(&legend), "{legend}");
        tags.push(tag);
    }
    let client =
        ["round_trip.forward", "round_trip.retry", "round_trip.missing", "round_trip.migration"];
    assert_eq!(tags, [["forward", "retry", "missing", "migration"], client].concat());
    assert!(plot.starts_with("<svg") && plot.trim_end().ends_with("</svg>"));

    let fixture: Value = serde_json::from_str(FIXTURE).unwrap();
    if cfg!(target_os = "linux") {
        assert_keeps_keys(&fixture, &run.summary);
    }
    assert!(compare(&run.out, &run.out).contains("\nscenario migrate migrate\n"));
}

#[test]
fn two_runs_stand_side_by_side_however_their_files_were_saved() {
    let directory = tempfile::tempdir().unwrap();
    let mut other: Value = serde_json::from_str(FIXTURE).unwrap();
    other["seconds"] = 1.0.into();
    other["scenario"] = "new\u{1b}[2J".into();
    other["faults"] = 3.into();
    other["a_later_key"] = true.into();
    other["paths"]["forward"]["p50_ns"] = 3_980_000.into();
    other["paths"]["retry"]["count"] = 0.into();
    let b = directory.path().join("b.json");
    fs::write(directory.path().join("summary.json"), FIXTURE).unwrap();
    fs::write(&b, format!("\u{feff}{other:#}\n").replace('\n', "\r\n")).unwrap();

    let table = compare(directory.path(), &b);
    for rows in [
        "scenario mixed new\\u{1b}[2J differs",
        "connections 100 100",
        "answers/s 48,603 97,205 2.00x",
        "faults 0 3 FAILED",
        "forward path 90,249 90,249\np50 15.9 ms 3.98 ms 0.25x\np99 118 ms 118 ms 1.00x",
        "retry path 7,262 0\np50 26.1 ms -",
        "migration round trip 764 764",
    ] {
        assert!(table.contains(&format!("\n{rows}\n")), "{rows} is not in\n{table}");
    }
}

#[test]
fn a_missing_broken_or_newer_summary_is_named() {
    let directory = tempfile::tempdir().unwrap();
    let (good, bad) = (directory.path().join("good.json"), directory.path().join("summary.json"));
    fs::write(&good, FIXTURE).unwrap();
    let refused = |cause: &str| {
        let mut command = loadgen("compare");
        assert_refused(command.arg(&good).arg(directory.path()), &format!("{bad:?}: {cause}"));
    };
    refused("No such file");
    for (content, cause) in [
        (&b""[..], "it is not a run's summary: EOF"),
        (&FIXTURE.as_bytes()[..500], "it is not a run's summary: EOF"),
        (b"{}", "it is not a run's summary: missing field `format`"),
        (br#"{"format": 1}"#, "it is not a run's summary: missing field `seconds`"),
        (br#"{"format": 2, "paths": []}"#, "its format 2 is newer than format 1"),
        (b"\xff\xfe{\0", "it is not UTF-8"),
        (&vec![b' '; 2 << 20], "it is over 1 MiB"),
    ] {
        fs::write(&bad, content).unwrap();
        refused(cause);
    }
}
