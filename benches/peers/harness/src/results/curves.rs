//! What each growth plot shows.

use super::canvas::{BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, SKY};
use super::lines::{Axis, Chart, Line};
use crate::figures::{Measured, VALUE};
use crate::units::Unit;
use plotters::style::RGBColor;

const SYSTEMS: [(&str, RGBColor); 11] = [
    ("waypost", BLUE),
    ("tokio", ORANGE),
    ("actix", GREEN),
    ("ractor", RED),
    ("kameo", PINK),
    ("xtra", SKY),
    ("elfo", RGBColor(120, 80, 30)),
    ("aetherflow", RGBColor(120, 60, 170)),
    ("tokio-local", RGBColor(170, 170, 0)),
    ("stakker", INK),
    ("raw", GREY),
];
const DASHED: Option<(u32, u32)> = Some((7, 5));
const DOTTED: Option<(u32, u32)> = Some((2, 4));

/// `None` for a row of the comparison.
pub fn chart(measured: &Measured) -> Option<Chart> {
    let line = |name: &str, system: &str, metric: &str, colour, dashes| {
        let figures = measured.figures().filter(|series| series.system == system);
        let points =
            figures.filter_map(|series| Some((series.size as f64, series.median(metric)?)));
        Line { name: name.into(), colour, dashes, points: points.collect() }
    };
    let each_system =
        |metric| SYSTEMS.map(|(system, colour)| line(system, system, metric, colour, None)).into();
    let at_sizes = || {
        let ticks = measured.workload().sizes.iter().map(|&size| size as f64).collect();
        Axis { ticks, logarithmic: true }
    };
    let count = |value| Unit::Count.show(value);
    Some(match &*measured.name {
        "actors" => Chart {
            title: "The cost of a message, as actors multiply",
            note: "1,000 tokens on one thread. The peers stop early, to save memory and time.",
            x_name: "actors (log scale)",
            x: at_sizes(),
            show_x: count,
            y_name: "time for each message (log scale)",
            y_unit: Unit::Nanos,
            lines: each_system("each_ns"),
        },
        "payload" => Chart {
            title: "The gate's rate, as payloads grow",
            note: "One server thread and 16 connections. Each has 16 requests in flight, or as many \
                   as fit in 256 KiB, and at least one.",
            x_name: "payload (log scale)",
            x: at_sizes(),
            show_x: |bytes| {
                let step = (bytes as u64).ilog(1024).min(2);
                format!("{} {}", bytes as u64 >> (10 * step), ["B", "KiB", "MiB"][step as usize])
            },
            y_name: "requests a second (log scale)",
            y_unit: Unit::PerSecond,
            lines: each_system(VALUE),
        },
        "load" => Chart {
            title: "Round trips in an open loop, up to saturation",
            note: "One server thread, 10 connections and 64-byte frames. Each request is timed from \
                   when it was due.",
            x_name: "requests offered each second (log scale)",
            x: Axis::around(measured.series.iter().map(|series| series.size as f64)),
            show_x: count,
            y_name: "round trip (log scale)",
            y_unit: Unit::Nanos,
            lines: vec![
                line("waypost p99.9", "waypost", "p99.9_ns", BLUE, DOTTED),
                line("waypost p99", "waypost", VALUE, BLUE, DASHED),
                line("waypost p50", "waypost", "p50_ns", BLUE, None),
                line("tokio p99", "tokio", VALUE, ORANGE, DASHED),
                line("tokio p50", "tokio", "p50_ns", ORANGE, None),
                line("raw p99", "raw", VALUE, GREY, DASHED),
                line("raw p50", "raw", "p50_ns", GREY, None),
            ],
        },
        "moves" => Chart {
            title: "Requests while their actors move",
            note: "100 players on two shards take 20,000 requests a second, in an open loop.",
            x_name: "moves each second",
            x: Axis { ticks: (0..=5).map(|at| f64::from(at * 2000)).collect(), logarithmic: false },
            show_x: count,
            y_name: "p99 (log scale)",
            y_unit: Unit::Nanos,
            lines: vec![
                line("client's round trip", "waypost", "client_p99_ns", GREY, DASHED),
                line("retry path", "waypost", "retry_p99_ns", ORANGE, None),
                line("forward path", "waypost", VALUE, BLUE, None),
            ],
        },
        "stall" => Chart {
            title: "The longest stall while a shard's tables grow",
            note: "A thread calls one actor without pause, while its shard starts and calls others.",
            x_name: "actors that the shard grows to (log scale)",
            x: at_sizes(),
            show_x: count,
            y_name: "longest call (log scale)",
            y_unit: Unit::Nanos,
            lines: vec![
                line("while it grows", "waypost", VALUE, BLUE, None),
                line("with the machine's own", "waypost", "any_ns", GREY, DASHED),
            ],
        },
        _ => return None,
    })
}
