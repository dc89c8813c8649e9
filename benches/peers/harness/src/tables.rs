//! Figures as text. The tables are Markdown, padded so that they read well in a terminal too.

use crate::figures::{Measured, Series, VALUE};
use crate::targets::Verdict;
use crate::units::Unit;

pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.insert(0, headings.iter().map(|&heading| heading.into()).collect());
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..headings.len()).filter_map(width).collect();
    rows.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    rows.iter().map(line).collect()
}

pub fn verdicts(verdicts: &[Verdict]) -> String {
    table(&Verdict::HEADINGS, verdicts.iter().map(Verdict::cells))
}

pub fn series<'a>(measured: &Measured, series: impl Iterator<Item = &'a Series>) -> String {
    let show = |value| measured.unit(VALUE).show(value);
    // Only a curve needs the first column.
    let skipped = usize::from(!measured.workload().is_curve());
    let row = |series: &Series| {
        let spread = series.spread(VALUE)?;
        let details = series.details().into_iter();
        let details = details.map(|(name, value)| {
            let (name, unit) = Unit::of_detail(name);
            format!("{} {}", name.replace('_', " "), unit.show(value))
        });
        let cells = [
            series.size.to_string(),
            series.system.clone(),
            show(spread.median),
            spread.range(show),
            series.rounds.len().to_string(),
            series.setting.clone(),
            details.collect::<Vec<_>>().join(", "),
        ];
        Some(cells[skipped..].to_vec())
    };
    let headings = ["size", "system", "median", "range", "rounds", "setting", "also"];
    table(&headings[skipped..], series.filter_map(row))
}

/// One line for each figure.
pub fn json(measured: &Measured) -> String {
    #[derive(serde::Serialize)]
    struct Line<'a> {
        workload: &'a str,
        system: &'a str,
        value: f64,
        unit: &'a str,
        least: f64,
        most: f64,
        rounds: usize,
        setting: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        size: Option<u64>,
        #[serde(flatten)]
        details: std::collections::BTreeMap<&'a str, f64>,
    }
    let line = |series: &Series| {
        let spread = series.spread(VALUE)?;
        let line = Line {
            workload: &measured.name,
            system: &series.system,
            value: spread.median,
            unit: measured.unit(VALUE).name(),
            least: spread.least,
            most: spread.most,
            rounds: series.rounds.len(),
            setting: &series.setting,
            size: measured.workload().is_curve().then_some(series.size),
            details: series.details(),
        };
        Some(serde_json::to_string(&line).expect("its keys are strings") + "\n")
    };
    measured.figures().filter_map(line).collect()
}
