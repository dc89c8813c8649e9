//! The headline plot: a panel of bars for each row that most systems take part in.

use super::canvas::{Area, BLUE, GREY, INK, font, svg};
use crate::figures::{Measured, VALUE, find};
use crate::units::Unit;
use anyhow::Result;
use plotters::prelude::{PathElement, RGBColor, Rectangle};
use plotters::style::Color;
use plotters::style::text_anchor::HPos::{Left, Right};

pub const FILE: &str = "comparison.svg";

/// Row by row.
const PANELS: [[(&str, &str); 2]; 4] = [
    [("tokens", "10,000 actors, one thread"), ("tokens_all", "10,000 actors, all cores")],
    [("send", "A stream on one thread"), ("send_across", "A stream between two cores")],
    [("call", "A call on one thread"), ("idle_actor", "An idle actor")],
    [("gate", "TCP requests through one thread"), ("relay", "TCP requests through two processes")],
];
const PANEL_WIDTH: i32 = 440;
const HEADING_HEIGHT: i32 = 62;
const BAR_PITCH: i32 = 20;
const BAR_START: i32 = 96;
const BAR_LENGTH: f64 = 260.0;
const PEER: RGBColor = RGBColor(185, 190, 198);
const BARE: RGBColor = RGBColor(225, 215, 190);

pub fn draw(all: &[&Measured]) -> Result<String> {
    let bars = |name| find(all, name).map_or(0, |measured| shown(measured).count() as i32);
    let heights = PANELS.map(|[a, b]| HEADING_HEIGHT + BAR_PITCH * bars(a.0).max(bars(b.0)));
    let height = heights.iter().sum::<i32>() + 44;
    svg((2 * PANEL_WIDTH as u32, height as u32), |area| {
        let mut top = 0;
        for (row, height) in PANELS.into_iter().zip(heights) {
            for (left, (name, title)) in [0, PANEL_WIDTH].into_iter().zip(row) {
                if let Some(measured) = find(all, name) {
                    panel(&area.margin(top, 0, left, 0), title, measured)?;
                }
            }
            top += height;
        }
        let note = "Medians of each system's best setting, from zero. A line spans the rounds. \
                    \"raw\" is a bare mio server with no parsing and no actors.";
        Ok(area.draw_text(note, &font(14, &GREY, Left), (16, top + 24))?)
    })
}

/// Waypost's other settings are left to the page.
fn shown(measured: &Measured) -> impl Iterator<Item = &crate::figures::Series> {
    measured.figures().filter(|series| !series.system.starts_with("waypost-"))
}

fn panel(area: &Area<'_>, title: &str, measured: &Measured) -> Result<()> {
    let unit = measured.unit(VALUE);
    let what = match unit {
        Unit::PerSecond => "rate; more is better",
        Unit::Bytes => "resident bytes; fewer is better",
        _ => "time there and back; less is better",
    };
    area.draw_text(title, &font(20, &INK, Left), (16, 26))?;
    area.draw_text(&format!("{}: {what}", measured.name), &font(15, &GREY, Left), (16, 46))?;

    let mut bars: Vec<_> =
        shown(measured).filter_map(|series| Some((series, series.spread(VALUE)?))).collect();
    bars.sort_by(|a, b| unit.advantage(b.1.median, a.1.median).total_cmp(&1.0));
    let longest = bars.iter().map(|(_, spread)| spread.most).fold(0.0, f64::max);
    let x = |value: f64| BAR_START + (value / longest * BAR_LENGTH).ceil() as i32;
    for (index, (series, spread)) in (0..).zip(bars) {
        let y = HEADING_HEIGHT + 6 + index * BAR_PITCH;
        let (colour, ink) = match &*series.system {
            "waypost" => (BLUE, &BLUE),
            _ if series.is_peer() => (PEER, &INK),
            _ => (BARE, &INK),
        };
        area.draw(&Rectangle::new(
            [(BAR_START, y - 7), (x(spread.median), y + 7)],
            colour.filled(),
        ))?;
        area.draw(&PathElement::new([(x(spread.least), y), (x(spread.most), y)], INK))?;
        area.draw_text(&series.system, &font(16, ink, Right), (BAR_START - 8, y))?;
        area.draw_text(&unit.show(spread.median), &font(16, ink, Left), (x(spread.most) + 6, y))?;
    }
    Ok(())
}
