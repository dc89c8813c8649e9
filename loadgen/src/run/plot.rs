//! The paths by percentile, as an SVG. Both axes are logarithmic, which spreads out the tail.

use std::ops::Range;

use plotters::coord::Shift;
use plotters::prelude::*;

use super::findings::PerPath;
use super::summary::{Latency, Observer, Summary};
use crate::units::time;

const PANEL_SIZE: (u32, u32) = (560, 460);
const FONT: &str = "sans-serif";
/// They stay apart for colour-blind readers.
const COLOURS: [RGBColor; 5] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(204, 121, 167),
    RGBColor(0, 158, 115),
    RGBColor(230, 159, 0),
];
const POINTS_PER_DECADE: f64 = 20.0;
/// 99.999%. Labels for more nines would not fit.
const MAX_RARITY: f64 = 1e5;

pub fn render(summary: &Summary) -> anyhow::Result<Vec<u8>> {
    let panels = [("In the server", &summary.paths), ("Client round trip", &summary.round_trips)];
    let panels = &panels[usize::from(summary.paths_timed_by == Observer::Client)..];
    let times =
        panels.iter().flat_map(|(_, paths)| paths.named()).flat_map(|(_, path)| curve(path));
    let times = whole_decades(times.map(|(_, ns)| ns));

    let mut svg = String::new();
    {
        let size = (PANEL_SIZE.0 * panels.len() as u32, PANEL_SIZE.1);
        let page = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        page.fill(&WHITE)?;
        let Summary { scenario, connections, seconds, .. } = summary;
        let pace = match summary.rate {
            Some(rate) => format!("{rate} requests/s"),
            None => format!("{} in flight on each", summary.depth),
        };
        let title =
            format!("{}, {seconds:.2} s: {connections} connections, {pace}", scenario.name());
        let areas =
            page.margin(8, 0, 0, 0).titled(&title, (FONT, 20))?.split_evenly((1, panels.len()));
        for (area, (caption, paths)) in areas.iter().zip(panels) {
            draw_panel(area, caption, paths, times.clone())?;
        }
        page.present()?;
    }
    Ok(svg.into())
}

fn draw_panel(
    area: &DrawingArea<SVGBackend, Shift>,
    caption: &str,
    paths: &PerPath<Latency>,
    times: Range<f64>,
) -> anyhow::Result<()> {
    let decades = (times.end / times.start).log10().round() as usize;
    let mut chart = ChartBuilder::on(area)
        .caption(caption, (FONT, 18))
        .margin(10)
        .margin_right(36)
        .x_label_area_size(44)
        .y_label_area_size(68)
        .build_cartesian_2d((1.0..MAX_RARITY).log_scale(), times.log_scale())?;
    chart
        .configure_mesh()
        .light_line_style(BLACK.mix(0.04))
        .label_style((FONT, 15))
        .x_desc("percentile")
        .x_labels(8)
        .x_label_formatter(&|&rarity| format!("{}%", (1e5 - 1e5 / rarity).round() / 1e3))
        .y_labels(decades + 2)
        .y_label_formatter(&|&ns| time(ns.round() as u64))
        .draw()?;
    for ((name, path), colour) in paths.named().zip(COLOURS) {
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(curve(path), style))?
            .label(format!("{name} ({})", indicatif::HumanCount(path.count)))
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font((FONT, 15))
        .background_style(WHITE.mix(0.85))
        .draw()?;
    Ok(())
}

/// Pairs of a rarity and a time: one sample in that many took longer. It ends where the samples do,
/// and leaves out the fastest tenth, which would only stretch the axis.
fn curve(path: &Latency) -> impl Iterator<Item = (f64, f64)> {
    let last = (path.count as f64).min(MAX_RARITY);
    let rarities = (1..).map(|point| 10_f64.powf(f64::from(point) / POINTS_PER_DECADE));
    rarities.take_while(move |&rarity| rarity < last).chain((last > 0.0).then_some(last)).map(
        |rarity| {
            // The sample that has a share of 1 / rarity at or above it.
            let quantile = 1.0 - 1.0 / rarity + 0.5 / path.count as f64;
            (rarity, path.histogram.value_at_quantile(quantile).max(1) as f64)
        },
    )
}

fn whole_decades(times: impl Iterator<Item = f64>) -> Range<f64> {
    let decades = times.map(|ns| ns.log10().floor() as i32);
    let span =
        decades.map(|at| (at, at)).reduce(|(low, high), (at, _)| (low.min(at), high.max(at)));
    let (low, high) = span.unwrap_or((3, 5));
    10_f64.powi(low)..10_f64.powi(high + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_curve_runs_through_the_percentiles_to_the_greatest() {
        let mut histogram = hdrhistogram::Histogram::new(3).unwrap();
        assert_eq!(curve(&Latency::of(&histogram)).count(), 0);
        (1..=1000).for_each(|ns| histogram.record(ns).unwrap());
        let points: Vec<_> = curve(&Latency::of(&histogram)).collect();
        let step = POINTS_PER_DECADE as usize;
        let per_decade: Vec<_> = points.into_iter().skip(step - 1).step_by(step).collect();
        assert_eq!(per_decade, [(10.0, 901.0), (100.0, 991.0), (1000.0, 1000.0)]);
    }
}
