//! `loadgen compare`: two runs' summaries, side by side.

mod saved;

use std::path::Path;

use indicatif::HumanCount;
use serde_json::Value;

use crate::units::time;
use saved::{Figures, Saved};

const SETTINGS: [&str; 12] = [
    "scenario",
    "codec",
    "transport",
    "connections",
    "depth",
    "rate",
    "payload_bytes",
    "shards",
    "nodes",
    "target",
    "store",
    "paths_timed_by",
];

pub fn compare(a: &Path, b: &Path) -> anyhow::Result<String> {
    let runs = [Saved::read(a)?, Saved::read(b)?];
    let runs = runs.each_ref();
    let mut table = Table(format!("A is {a:?}\nB is {b:?}\n\n"));
    table.row("", ["A", "B"].map(Into::into), "B / A");
    for key in SETTINGS {
        let values = runs.map(|run| run.other.get(key).unwrap_or(&Value::Null));
        if values != [&Value::Null; 2] {
            table.row(
                key,
                values.map(setting),
                if values[0] == values[1] { "" } else { "differs" },
            );
        }
    }
    table.row("seconds", runs.map(|run| format!("{:.2}", run.seconds)), "");
    table.0.push('\n');

    let per_second = |count: u64, run: &Saved| {
        (run.seconds > 0.0).then(|| (count as f64 / run.seconds).round() as u64)
    };
    table.figures("answers/s", runs.map(|run| per_second(run.answered, run)), count);
    table.figures("moves/s", runs.map(|run| per_second(run.moves?, run)), count);
    let failed = if runs.iter().any(|run| run.faults > 0) { "FAILED" } else { "" };
    table.row("faults", runs.map(|run| count(run.faults)), failed);

    for (group, paths) in [
        ("path", runs.map(|run| Some(&run.paths))),
        ("round trip", runs.map(|run| run.round_trips.as_ref())),
    ] {
        for (at, (name, _)) in runs[0].paths.all().into_iter().enumerate() {
            table.path(&format!("{name} {group}"), paths.map(|paths| paths?.all()[at].1));
        }
    }
    Ok(table.0)
}

struct Table(String);

impl Table {
    fn row(&mut self, label: &str, [a, b]: [String; 2], remark: &str) {
        self.0 += format!("{label:<22} {a:>16} {b:>16} {remark:>10}").trim_end();
        self.0.push('\n');
    }

    fn figures(&mut self, label: &str, values: [Option<u64>; 2], show: fn(u64) -> String) {
        let ratio = match values {
            [Some(a @ 1..), Some(b)] => format!("{:.2}x", b as f64 / a as f64),
            _ => String::new(),
        };
        self.row(label, values.map(|value| value.map_or("-".into(), show)), &ratio);
    }

    /// A path that neither run took is left out.
    fn path(&mut self, label: &str, paths: [Option<&Figures>; 2]) {
        let paths = paths.map(|path| path.filter(|path| path.count > 0));
        if paths.iter().all(Option::is_none) {
            return;
        }
        self.0.push('\n');
        self.row(label, paths.map(|path| count(path.map_or(0, |path| path.count))), "");
        for (row, label) in ["  p50", "  p99", "  p99.9", "  max"].into_iter().enumerate() {
            let pick = |path: &Figures| [path.p50_ns, path.p99_ns, path.p999_ns, path.max_ns][row];
            self.figures(label, paths.map(|path| path.map(pick)), time);
        }
    }
}

fn count(count: u64) -> String {
    HumanCount(count).to_string()
}

/// Escaped, so that a file's text cannot command the terminal.
fn setting(value: &Value) -> String {
    let text = match value {
        Value::Null => return "-".into(),
        Value::String(text) => text,
        other => &other.to_string(),
    };
    text.escape_debug().to_string()
}
