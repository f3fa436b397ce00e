//! Which signals vouch for which, as a grid.

use std::collections::BTreeMap;

use levee_shared::Signal;
use maud::{Markup, Render, html};

/// A larger plant's picture shows only the first so many, and `levee explain MODEL SIGNAL` has the rest.
const MAX_SIGNALS: usize = 120;
/// In pixels.
const CELL: usize = 18;
const LETTER: usize = 7;
const MAX_LETTERS: usize = 28;

pub struct Picture<'a> {
    pub signals: &'a [Signal],
    /// For each signal and witness, whether the witness is in the signal's tightest relation.
    pub witnesses: BTreeMap<(usize, usize), bool>,
}

impl Render for Picture<'_> {
    fn render(&self) -> Markup {
        let signals = &self.signals[..self.signals.len().min(MAX_SIGNALS)];
        let label = |signal: &Signal| signal.name.chars().take(MAX_LETTERS).collect::<String>();
        let margin = LETTER * signals.iter().map(|signal| label(signal).chars().count()).max().unwrap_or(0) + CELL;
        let (size, centre) = (margin + CELL * signals.len(), |signal: usize| margin + CELL * signal + CELL / 2);
        let shown = self.witnesses.iter().filter(|((target, witness), _)| *target.max(witness) < signals.len());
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
                    @for (&(target, witness), &is_tightest) in shown {
                        circle.series0 cx=(centre(witness)) cy=(centre(target)) r=(if is_tightest { 6.5 } else { 2.5 }) {
                            title { (signals[witness].name) " vouches for " (signals[target].name) }
                        }
                    }
                }
            }
        }
    }
}
