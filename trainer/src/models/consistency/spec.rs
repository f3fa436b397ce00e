//! What a check reads, before it has any weights.

use levee_shared::{Form, Gate, Tap};

use super::columns::Columns;

/// A signal's value some frames ago, or its change from an earlier value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature {
    pub signal: usize,
    pub lag: usize,
    pub since_lag: Option<usize>,
}

impl Feature {
    pub const fn level(signal: usize, lag: usize) -> Self {
        Self { signal, lag, since_lag: None }
    }

    pub const fn change(signal: usize, lag: usize, since_lag: usize) -> Self {
        Self { signal, lag, since_lag: Some(since_lag) }
    }

    /// The taps that the feature adds up, each with its sign.
    pub fn terms(self) -> impl Iterator<Item = (Tap, f32)> {
        let term = move |lag, sign| (Tap { signal: self.signal, lag }, sign);
        [term(self.lag, 1.0)].into_iter().chain(self.since_lag.map(|lag| term(lag, -1.0)))
    }

    pub fn reach(self) -> usize {
        self.since_lag.unwrap_or(self.lag)
    }

    pub fn values(self, columns: &Columns, rows: &[usize]) -> Vec<f32> {
        let mut values = vec![0.0; rows.len()];
        for (tap, sign) in self.terms() {
            let series = columns.series(tap);
            values.iter_mut().zip(rows).for_each(|(value, &row)| *value += sign * series[row]);
        }
        values
    }

    /// The mean over the `frames` that end at each of `rows`; NaN where any of those is missing.
    pub fn means(self, columns: &Columns, rows: &[usize], frames: usize) -> Vec<f32> {
        let mean = |series: &[f32], row: usize| match (row + 1).checked_sub(frames) {
            Some(start) => series[start..=row].iter().map(|&value| f64::from(value)).sum::<f64>() / frames as f64,
            None => f64::NAN,
        };
        let at = |&row: &usize| {
            self.terms().map(|(tap, sign)| f64::from(sign) * mean(columns.series(tap), row)).sum::<f64>() as f32
        };
        rows.iter().map(at).collect()
    }
}

#[derive(Clone, Debug)]
pub struct CheckSpec {
    pub form: Form,
    pub target: Feature,
    pub inputs: Vec<Feature>,
    /// In standardised units.
    pub gate: Option<Gate>,
    /// Its position among the kinds in `forms`, which sets this. `None` for a range or a relation.
    pub kind: Option<usize>,
}

impl CheckSpec {
    /// The signal stays where it has always been, or has been in each state of the gate.
    pub fn range(signal: usize, gate: Option<Gate>) -> Self {
        Self { form: Form::Range, target: Feature::level(signal, 0), inputs: Vec::new(), gate, kind: None }
    }

    /// In order, each once.
    pub fn taps(&self) -> Vec<Tap> {
        let terms = self.inputs.iter().chain([&self.target]).flat_map(|feature| feature.terms());
        let mut taps: Vec<_> = terms.map(|(tap, _)| tap).chain(self.gate.into_iter().flat_map(Gate::taps)).collect();
        taps.sort_unstable();
        taps.dedup();
        taps
    }

    /// The signals that vouch for the target.
    pub fn witnesses(&self) -> Vec<usize> {
        let mut signals: Vec<_> = self.taps().iter().map(|tap| tap.signal).collect();
        signals.retain(|&signal| signal != self.target.signal);
        signals.dedup();
        signals
    }

    /// For each of `rows`, whether the second band applies.
    pub fn gated(&self, columns: &Columns, rows: impl Iterator<Item = usize>) -> Vec<bool> {
        rows.map(|row| self.gate.is_some_and(|gate| gate.applies(|tap| columns.series(tap)[row]))).collect()
    }
}
