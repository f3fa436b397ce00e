//! Charts, as SVG. Names go in the caption, so that only numbers and times are drawn.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;
use levee_protocol::event::{Series, Trend};
use levee_shared::Time;
use maud::{Markup, PreEscaped, html};
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

use super::parts::local_time;

const SIZE: (u32, u32) = (400, 200);
const INK: RGBColor = RGBColor(0x1c, 0x21, 0x26);
const MUTED: RGBColor = RGBColor(0x54, 0x5d, 0x66);
const GRID: RGBColor = RGBColor(0xdd, 0xe0, 0xe3);
const EXPECTED: RGBColor = RGBColor(0x4f, 0x7c, 0xa3);
/// Far more than an agent sends.
const MAX_SERIES: usize = 12;
const MAX_POINTS: usize = 1000;

type Plot<'a, 'b> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

pub fn trends(trend: &Trend) -> Markup {
    html! {
        div.grid {
            @for series in trend.signals.iter().take(MAX_SERIES) {
                figure {
                    figcaption {
                        b { (series.signal) @if !series.unit.is_empty() { " (" (series.unit) ")" } }
                        small { i {} "observed" }
                        @if series.expected.iter().any(Option::is_some) { small { i.expected {} "expected" } }
                    }
                    (svg_or_error("Observed against expected", one_trend(trend, series)))
                }
            }
        }
    }
}

/// `days` has the number of alarms on each day, latest first.
pub fn alarms_by_day(days: &[u32], now: Time) -> Markup {
    let (count, most) = (days.len() as f64, days.iter().copied().max().unwrap_or(0));
    let day = |position: f64| local_time(now - Duration::from_hours(24).mul_f64((count - position).max(0.0)), "%-d %b");
    let chart = draw(0.0..count, 0.0..f64::from(most.max(4)) * 1.05, day, |plot| {
        let bar = |(alarms, left): (&u32, u32)| {
            let corners = [(f64::from(left) + 0.1, 0.0), (f64::from(left) + 0.9, f64::from(*alarms))];
            Rectangle::new(corners, MUTED.filled())
        };
        plot.draw_series(days.iter().rev().zip(0..).filter(|(alarms, _)| **alarms > 0).map(bar))?;
        Ok(())
    });
    let label = format!("{} alarms in all, and at most {most} a day", days.iter().sum::<u32>());
    html! { figure { figcaption { b { "Alarms a day" } } (svg_or_error(&label, chart)) } }
}

fn one_trend(trend: &Trend, series: &Series) -> Result<String> {
    let [observed, expected] =
        [&series.observed, &series.expected].map(|values| &values[..values.len().min(MAX_POINTS)]);
    let values =
        || observed.iter().chain(expected).flatten().map(|&value| f64::from(value)).filter(|it| it.is_finite());
    let (low, high) = (values().reduce(f64::min).unwrap_or(0.0), values().reduce(f64::max).unwrap_or(0.0));
    let margin = if high > low { 0.08 * (high - low) } else { 1f64.max(0.1 * high.abs()) };
    let frames = observed.len().max(expected.len()).max(2) as f64 - 1.0;
    let format = match trend.period_s * frames {
        ..600.0 => "%H:%M:%S",
        ..86_400.0 => "%H:%M",
        _ => "%-d %b",
    };
    let time = |frame: f64| trend.start + Duration::try_from_secs_f64(frame * trend.period_s).unwrap_or_default();
    let label = |frame: f64| local_time(time(frame), format);
    draw(0.0..frames + 0.3, low - margin..high + margin, label, |plot| {
        for segment in segments(expected) {
            plot.draw_series(segment.iter().map(|&point| Circle::new(point, 2, EXPECTED.filled())))?;
            plot.draw_series(DashedLineSeries::new(segment, 5, 3, EXPECTED.stroke_width(2)))?;
        }
        for segment in segments(observed) {
            plot.draw_series(LineSeries::new(segment, INK.filled().stroke_width(2)).point_size(1))?;
        }
        Ok(())
    })
}

/// The stretches between missing values, so that no line is drawn across a gap.
fn segments(values: &[Option<f32>]) -> Vec<Vec<(f64, f64)>> {
    let point = |(value, frame): (&Option<f32>, u32)| Some((frame.into(), value.filter(|it| it.is_finite())?.into()));
    let points: Vec<_> = values.iter().zip(0..).map(point).collect();
    let unbroken = points.split(Option::is_none).filter(|segment| !segment.is_empty());
    unbroken.map(|segment| segment.iter().flatten().copied().collect()).collect()
}

fn draw(
    x_range: Range<f64>,
    y_range: Range<f64>,
    label: impl Fn(f64) -> String,
    content: impl FnOnce(&mut Plot<'_, '_>) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let mut builder = ChartBuilder::on(&area);
        builder.margin_top(8).margin_right(22).x_label_area_size(22).y_label_area_size(50);
        let mut plot = builder.build_cartesian_2d(x_range, y_range)?;
        plot.configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style(("sans-serif", 15).into_font().color(&MUTED))
            .x_labels(5)
            .y_labels(5)
            .x_label_formatter(&|&position| label(position))
            .y_label_formatter(&|&value| (value as f32).to_string())
            .draw()?;
        content(&mut plot)?;
        area.present()?;
    }
    Ok(svg)
}

fn svg_or_error(label: &str, svg: Result<String>) -> Markup {
    html! {
        @match svg {
            Ok(svg) => div role="img" aria-label=(label) { (PreEscaped(svg)) },
            Err(error) => p { "It cannot be drawn: " (error) },
        }
    }
}
