//! Line charts.

use std::fmt::Write;

use maud::{Markup, Render, html};

use super::axis::{Axis, FittedAxis, Scale};
use super::plot::{Labels, Plot, Size, colour};

/// A line with no more points than this shows each as a dot.
const MAX_DOTS: usize = 16;

/// `LineChart { title, x: Axis::new("k"), lines, ..LineChart::default() }` renders as a figure.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LineChart {
    pub title: String,
    pub size: Size,
    pub x: Axis,
    pub y: Axis,
    pub lines: Vec<Line>,
    /// Stretches of x that are shaded as attacks.
    pub attacks: Vec<(f64, f64)>,
    /// Stretches of x that are marked as alarms, along the top.
    pub alarms: Vec<(f64, f64)>,
    pub threshold: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub name: String,
    /// In the order drawn, and as many as there are. A NaN breaks the line.
    pub points: Vec<(f64, f64)>,
    pub dashed: bool,
}

impl Line {
    pub fn new(name: impl Into<String>, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self { name: name.into(), points: points.into_iter().collect(), dashed: false }
    }

    pub fn dashed(self) -> Self {
        Self { dashed: true, ..self }
    }

    fn draw(&self, x: &FittedAxis, y: &FittedAxis) -> Markup {
        let pixels: Vec<_> = self.points.iter().map(|point| (x.pixel(point.0), y.pixel(point.1))).collect();
        let is_gap = |pixel: &(f64, f64)| (pixel.0 + pixel.1).is_nan();
        let mut path = String::new();
        for column in pixels.chunk_by(|a, b| b.0.is_nan() || a.0.floor() == b.0.floor()) {
            let shown: Vec<_> = column.iter().copied().filter(|pixel| !is_gap(pixel)).collect();
            for (x, y) in extremes(&shown) {
                // A new subpath starts with a line of zero length, so that a lone point is visible.
                let starts = path.is_empty() || path.ends_with(' ');
                let _ = if starts { write!(path, "M{x},{y}h0") } else { write!(path, "L{x},{y}") };
            }
            if column.last().is_some_and(is_gap) {
                path.push(' ');
            }
        }
        html! {
            path.line.dashed[self.dashed] d=(path) {}
            @if pixels.len() <= MAX_DOTS {
                @for (x, y) in pixels.iter().filter(|pixel| !is_gap(pixel)) { circle cx=(x) cy=(y) r="3" {} }
            }
        }
    }
}

/// M4 downsampling: the first, lowest, highest and last points of a pixel column draw the same line as all of them.
fn extremes(column: &[(f64, f64)]) -> Vec<(f64, f64)> {
    let (all, by_height) = (0..column.len(), |a: &usize, b: &usize| column[*a].1.total_cmp(&column[*b].1));
    let kept = [all.clone().min(), all.clone().min_by(by_height), all.clone().max_by(by_height), all.max()];
    let mut kept: Vec<_> = kept.into_iter().flatten().collect();
    kept.sort_unstable();
    kept.dedup();
    kept.into_iter().map(|index| column[index]).collect()
}

/// The left pixel and width of each stretch, with those that touch on the page joined.
fn pixel_spans(stretches: &[(f64, f64)], x: &FittedAxis) -> Vec<(f64, f64)> {
    let mut spans: Vec<(f64, f64)> = Vec::new();
    for (left, right) in stretches.iter().map(|&(from, to)| (x.pixel(from), x.pixel(to))) {
        match spans.last_mut() {
            Some((start, width)) if (*start..=*start + *width).contains(&left) => *width = width.max(right - *start),
            _ => spans.push((left, (right - left).max(1.5))),
        }
    }
    spans
}

impl Render for LineChart {
    fn render(&self) -> Markup {
        let plot = Plot::new(self.size, &self.x.label, &self.y.label);
        let points = || self.lines.iter().flat_map(|line| &line.points);
        let x = self.x.fit(points().map(|point| point.0), 0.0, plot.left, plot.right);
        let y = plot.fit_y(&self.y, points().map(|point| point.1).chain(self.threshold));
        let marks = html! {
            @for (left, width) in pixel_spans(&self.attacks, &x) {
                rect.attack x=(left) y=(plot.top) width=(format!("{width:.1}")) height=(plot.bottom - plot.top) {}
            }
            @for (left, width) in pixel_spans(&self.alarms, &x) {
                rect.alarm x=(left) y=(plot.top - 7.0) width=(format!("{width:.1}")) height="5" {}
            }
            @for (index, line) in self.lines.iter().enumerate() { g class=(colour(index)) { (line.draw(&x, &y)) } }
            @if let Some(level) = self.threshold.map(|threshold| y.pixel(threshold)) {
                line.threshold x1=(plot.left) x2=(plot.right) y1=(level) y2=(level) {}
            }
        };
        let mut legend: Vec<_> =
            self.lines.iter().enumerate().map(|(index, line)| (colour(index), &*line.name)).collect();
        let extras = [
            ("threshold", self.threshold.is_some()),
            ("attack", !self.attacks.is_empty()),
            ("alarm", !self.alarms.is_empty()),
        ];
        legend.extend(extras.into_iter().filter(|&(_, is_shown)| is_shown).map(|(name, _)| (name.to_owned(), name)));
        let x_ticks = x.ticks(if self.x.scale == Scale::Time { 80.0 } else { 50.0 });
        let (x_label, y_label) = (&self.x.label, &self.y.label);
        plot.draw(&Labels { title: &self.title, legend, x_label, x_ticks, y_label, y: &y }, marks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drawn(points: impl IntoIterator<Item = (f64, f64)>) -> String {
        let y = Axis::default().between(0.0, 1.0);
        LineChart { y, lines: vec![Line::new("", points)], ..LineChart::default() }.render().into_string()
    }

    #[test]
    fn a_long_series_is_thinned_and_keeps_its_one_peak() {
        let chart = drawn((0..1_000_000).map(|x| (f64::from(x), f64::from(x == 654_321))));
        assert!(chart.len() < 60_000, "{} bytes", chart.len());
        assert_eq!(chart.matches(",10L").count(), 1);
    }

    #[test]
    fn a_missing_value_breaks_the_line() {
        let chart = drawn([(0.0, 0.0), (1.0, 1.0), (2.0, f64::NAN), (3.0, f64::INFINITY)]);
        assert_eq!(chart.matches("h0").count(), 2);
        assert!(!chart.contains("NaN"));
    }
}
