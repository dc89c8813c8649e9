//! A chart of lines, with a logarithmic y axis and its legend beside it.

use super::canvas::{GREY, INK, font, svg};
use crate::units::Unit;
use anyhow::Result;
use plotters::coord::ranged1d::{DefaultFormatting, KeyPointHint};
use plotters::prelude::*;
use plotters::style::text_anchor::HPos::Left;
use std::ops::Range;

const WIDTH: u32 = 880;
const LEGEND_WIDTH: u32 = 190;

pub struct Chart {
    pub title: &'static str,
    pub note: &'static str,
    pub x_name: &'static str,
    pub x: Axis,
    pub show_x: fn(f64) -> String,
    pub y_name: &'static str,
    pub y_unit: Unit,
    pub lines: Vec<Line>,
}

pub struct Line {
    pub name: String,
    pub colour: RGBColor,
    /// The length of a dash and of a gap.
    pub dashes: Option<(u32, u32)>,
    pub points: Vec<(f64, f64)>,
}

/// It runs from its first tick to its last.
#[derive(Clone)]
pub struct Axis {
    pub ticks: Vec<f64>,
    pub logarithmic: bool,
}

impl Axis {
    /// Round ticks that enclose `values`.
    pub fn around(values: impl Iterator<Item = f64> + Clone) -> Self {
        let (least, most) = (values.clone().fold(f64::MAX, f64::min), values.fold(1.0, f64::max));
        let steps: &[f64] = if most / least > 300.0 { &[1.0] } else { &[1.0, 2.0, 5.0] };
        let all = (-1..13).flat_map(|power| steps.iter().map(move |step| step * 10f64.powi(power)));
        let all: Vec<_> = all.collect();
        let last = all.partition_point(|&tick| tick <= most).min(all.len() - 1);
        let first = all.partition_point(|&tick| tick <= least).clamp(1, last) - 1;
        Self { ticks: all[first..=last].into(), logarithmic: true }
    }
}

impl Ranged for Axis {
    type FormatOption = DefaultFormatting;
    type ValueType = f64;

    fn map(&self, &value: &f64, (from, to): (i32, i32)) -> i32 {
        let Range { start, end } = self.range();
        let [value, start, end] =
            [value, start, end].map(|at| if self.logarithmic { at.ln() } else { at });
        from + ((value - start) / (end - start) * f64::from(to - from)).round() as i32
    }

    fn key_points<Hint: KeyPointHint>(&self, _: Hint) -> Vec<f64> {
        self.ticks.clone()
    }

    fn range(&self) -> Range<f64> {
        self.ticks[0]..self.ticks[self.ticks.len() - 1]
    }
}

impl Chart {
    pub fn draw(&self) -> Result<String> {
        let lines = self.lines.iter().filter(|line| !line.points.is_empty());
        let y = Axis::around(lines.clone().flat_map(|line| &line.points).map(|&(_, y)| y));
        svg((WIDTH, 480), |area| {
            area.draw_text(self.title, &font(22, &INK, Left), (16, 24))?;
            area.draw_text(self.note, &font(15, &GREY, Left), (16, 46))?;
            let (plot, legend) =
                area.margin(70, 10, 10, 0).split_horizontally(WIDTH - LEGEND_WIDTH);
            let mut chart = ChartBuilder::on(&plot)
                .margin_right(30)
                .x_label_area_size(50)
                .y_label_area_size(90)
                .build_cartesian_2d(self.x.clone(), y)?;
            chart
                .configure_mesh()
                .light_line_style(TRANSPARENT)
                .bold_line_style(RGBColor(228, 228, 228))
                .label_style(("sans-serif", 15, &INK))
                .axis_desc_style(("sans-serif", 17, &INK))
                .x_desc(self.x_name)
                .y_desc(self.y_name)
                .x_label_formatter(&|&x| (self.show_x)(x))
                .y_label_formatter(&|&y| self.y_unit.show(y))
                .draw()?;
            for (index, line) in (0..).zip(lines) {
                let (style, y) = (line.colour.stroke_width(2), 10 + 22 * index);
                let (points, sample) = (line.points.iter().copied(), [(0, y), (30, y)]);
                if let Some((dash, gap)) = line.dashes {
                    chart.draw_series(DashedLineSeries::new(points.clone(), dash, gap, style))?;
                    for piece in DashedLineSeries::new(sample, dash, gap, style) {
                        legend.draw(&piece)?;
                    }
                } else {
                    chart.draw_series(LineSeries::new(points.clone(), style))?;
                    legend.draw(&PathElement::new(sample, style))?;
                }
                chart.draw_series(points.map(|at| Circle::new(at, 3, line.colour.filled())))?;
                legend.draw_text(&line.name, &font(15, &INK, Left), (38, y))?;
            }
            Ok(())
        })
    }
}
