//! An SVG grid that shows which signals each signal is predicted from.

use std::collections::BTreeMap;

use levee_shared::Signal;
use maud::{Markup, Render, html};

/// The grid shows only the first signals of a larger plant; `levee explain MODEL SIGNAL` has the rest.
const MAX_SIGNALS: usize = 120;
/// In pixels.
const CELL: usize = 18;
const CHAR_WIDTH: usize = 7;
const MAX_LABEL_CHARS: usize = 28;

pub struct DependencyGrid<'a> {
    pub signals: &'a [Signal],
    /// For each pair of a target and a predictor, whether the predictor is in the target's tightest relation.
    pub predictors: BTreeMap<(usize, usize), bool>,
}

impl Render for DependencyGrid<'_> {
    fn render(&self) -> Markup {
        let signals = &self.signals[..self.signals.len().min(MAX_SIGNALS)];
        let label = |signal: &Signal| signal.name.chars().take(MAX_LABEL_CHARS).collect::<String>();
        let margin = CHAR_WIDTH * signals.iter().map(|signal| label(signal).chars().count()).max().unwrap_or(0) + CELL;
        let (size, centre) = (margin + CELL * signals.len(), |signal: usize| margin + CELL * signal + CELL / 2);
        let shown = self.predictors.iter().filter(|((target, predictor), _)| *target.max(predictor) < signals.len());
        html! {
            figure.grid-picture {
                figcaption {
                    b { "Which signals vouch for which" }
                    span { "A row's signal is checked against the columns that have a dot. Large dots are its tightest relation." }
                    @if signals.len() < self.signals.len() { span { "These are the first " (signals.len()) " signals." } }
                }
                svg viewBox={ "0 0 " (size) " " (size) } style={ "width:" (size) "px" } role="img" aria-label="Witnesses of each signal" {
                    @for (index, signal) in signals.iter().enumerate() {
                        path.grid d={ "M" (margin) " " (centre(index)) "H" (size) "M" (centre(index)) " " (margin) "V" (size) } {}
                        text x=(margin - 6) y=(centre(index) + 4) text-anchor="end" { (label(signal)) }
                        text transform={ "translate(" (centre(index) + 4) " " (margin - 6) ") rotate(-90)" } { (label(signal)) }
                    }
                    @for (&(target, predictor), &is_tightest) in shown {
                        @let radius = if is_tightest { 6.5 } else { 2.5 };
                        circle.series0 cx=(centre(predictor)) cy=(centre(target)) r=(radius) {
                            title { (signals[predictor].name) " vouches for " (signals[target].name) }
                        }
                    }
                }
            }
        }
    }
}
