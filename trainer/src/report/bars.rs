//! Bar charts.

use maud::{Markup, Render, html};

use super::axis::Axis;
use super::plot::{Labels, Plot, Size, colour};

/// The share of a group's width that its bars fill.
const FILL: f64 = 0.76;

/// A group of bars for each of `groups`, with a bar from each series.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BarChart {
    pub title: String,
    pub size: Size,
    pub x_label: String,
    pub y: Axis,
    pub groups: Vec<String>,
    pub series: Vec<Bars>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bars {
    pub name: String,
    /// One for each group; NaN for no bar.
    pub values: Vec<f64>,
}

impl Bars {
    pub fn new(name: impl Into<String>, values: impl IntoIterator<Item = f64>) -> Self {
        Self { name: name.into(), values: values.into_iter().collect() }
    }
}

impl Render for BarChart {
    fn render(&self) -> Markup {
        let plot = Plot::new(self.size, &self.x_label, &self.y.label);
        let y = plot.fit_y(&self.y, self.series.iter().flat_map(|bars| &bars.values).copied().chain([0.0]));
        // A logarithmic axis has no zero, so its bars start at the bottom of the plot.
        let base = y.pixel(0.0).min(plot.bottom);
        let group_width = (plot.right - plot.left) / self.groups.len() as f64;
        let bar_width = FILL * group_width / self.series.len() as f64;
        let centre = |group: usize| plot.left + (group as f64 + 0.5) * group_width;
        let marks = html! {
            @for (index, bars) in self.series.iter().enumerate() {
                @for (group, &value) in bars.values.iter().enumerate().filter(|(_, value)| !y.pixel(**value).is_nan()) {
                    @let left = centre(group) - FILL * group_width / 2.0 + index as f64 * bar_width;
                    @let (top, height) = (y.pixel(value).min(base), (y.pixel(value) - base).abs());
                    rect class=(colour(index)) x=(left.round()) y=(top) width=((0.9 * bar_width).ceil()) height=(height) {
                        title { (bars.name) ": " (value as f32) }
                    }
                }
            }
        };
        let legend = self.series.iter().enumerate().map(|(index, bars)| (colour(index), &*bars.name)).collect();
        let longest = self.groups.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        let labelled_every = (6.0 * longest as f64 / group_width) as usize + 1;
        let x_ticks = (0..).map(centre).zip(self.groups.iter().cloned()).step_by(labelled_every).collect();
        let (x_label, y_label) = (&self.x_label, &self.y.label);
        plot.draw(&Labels { title: &self.title, legend, x_label, x_ticks, y_label, y: &y }, marks)
    }
}
