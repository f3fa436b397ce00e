//! What every chart has: a caption, a legend, a grid and the area inside it.

use maud::{Markup, html};

use super::axis::{Axis, FittedAxis};

/// How many colours the style sheet has for series.
const COLOURS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Size {
    /// As wide as the page.
    #[default]
    Wide,
    /// Two of these stand side by side in a `div.charts`.
    Half,
    /// Three stand side by side.
    Third,
}

pub(super) struct Plot {
    size: Size,
    width: f64,
    height: f64,
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

/// The class that colours the series at `index`.
pub(super) fn colour(index: usize) -> String {
    format!("series{}", index % COLOURS)
}

impl Plot {
    pub fn new(size: Size, x_label: &str, y_label: &str) -> Self {
        let (width, bottom) = match size {
            Size::Wide => (1000.0, 250.0),
            Size::Half => (490.0, 200.0),
            Size::Third => (330.0, 140.0),
        };
        let label_space = |label: &str| if label.is_empty() { 0.0 } else { 18.0 };
        let (height, left) = (bottom + 24.0 + label_space(x_label), 46.0 + label_space(y_label));
        Self { size, width, height, left, right: width - 14.0, top: 10.0, bottom }
    }

    pub fn fit_y(&self, axis: &Axis, values: impl Iterator<Item = f64>) -> FittedAxis {
        axis.fit(values, 0.06, self.bottom, self.top)
    }

    pub fn draw(&self, labels: &Labels<'_>, marks: Markup) -> Markup {
        let (centre, middle) = (self.left.midpoint(self.right), self.top.midpoint(self.bottom));
        let (x_label, y_label) = (labels.x_label, labels.y_label);
        html! {
            figure.third[self.size == Size::Third] {
                figcaption {
                    b { (labels.title) }
                    @for (class, name) in labels.legend.iter().filter(|(_, name)| !name.is_empty()) {
                        span { i class=(class) {} (name) }
                    }
                }
                svg viewBox={ "0 0 " (self.width) " " (self.height) } role="img" aria-label=(labels.title) {
                    @for (y, label) in labels.y.ticks(26.0) {
                        line.grid x1=(self.left) x2=(self.right) y1=(y) y2=(y) {}
                        text x=(self.left - 7.0) y=(y + 4.0) text-anchor="end" { (label) }
                    }
                    @for (x, label) in &labels.x_ticks {
                        line.axis x1=(x) x2=(x) y1=(self.bottom) y2=(self.bottom + 4.0) {}
                        @let anchor = if *x + 3.0 * label.len() as f64 > self.width { "end" } else { "middle" };
                        text x=(x) y=(self.bottom + 18.0) text-anchor=(anchor) { (label) }
                    }
                    line.axis x1=(self.left) x2=(self.right) y1=(self.bottom) y2=(self.bottom) {}
                    text x=(centre) y=(self.height - 4.0) text-anchor="middle" { (x_label) }
                    text transform={ "translate(12 " (middle) ") rotate(-90)" } text-anchor="middle" { (y_label) }
                    (marks)
                }
            }
        }
    }
}

/// Everything around a chart's marks.
pub(super) struct Labels<'a> {
    pub title: &'a str,
    /// Pairs of a CSS class and the name that it stands for.
    pub legend: Vec<(String, &'a str)>,
    pub x_label: &'a str,
    /// A pixel and its label.
    pub x_ticks: Vec<(f64, String)>,
    pub y_label: &'a str,
    pub y: &'a FittedAxis,
}
