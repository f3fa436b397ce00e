//! What a check reads and predicts, before it has any weights. A tap is one signal at one lag.

use levee_shared::{Form, Gate, Tap};

use super::columns::Columns;

/// A signal's value `lag` frames ago, minus its value `minus_lag` frames ago if that is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Feature {
    pub signal: usize,
    pub lag: usize,
    pub minus_lag: Option<usize>,
}

impl Feature {
    pub const fn level(signal: usize, lag: usize) -> Self {
        Self { signal, lag, minus_lag: None }
    }

    /// `x[t - lag] - x[t - minus_lag]`, where `minus_lag` is the larger.
    pub const fn change(signal: usize, lag: usize, minus_lag: usize) -> Self {
        Self { signal, lag, minus_lag: Some(minus_lag) }
    }

    /// The taps that the feature adds up, each with its sign.
    pub fn terms(self) -> impl Iterator<Item = (Tap, f32)> {
        let term = move |lag, sign| (Tap { signal: self.signal, lag }, sign);
        [term(self.lag, 1.0)].into_iter().chain(self.minus_lag.map(|lag| term(lag, -1.0)))
    }

    pub fn max_lag(self) -> usize {
        self.minus_lag.unwrap_or(self.lag)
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
    /// A two-state signal that selects one of two bands. Its threshold is in standardised units.
    pub gate: Option<Gate>,
    /// The index in `kinds::KINDS`, which `kinds::specs` fills in. `None` if `SpecGenerator` made the spec.
    pub kind: Option<usize>,
}

impl CheckSpec {
    /// A check on the signal's present value, with no inputs and no gate.
    pub fn new(form: Form, signal: usize) -> Self {
        Self { form, target: Feature::level(signal, 0), inputs: Vec::new(), gate: None, kind: None }
    }

    /// The signal has one range of values where the gate applies, and another where it does not.
    pub fn gated_range(signal: usize, gate: Gate) -> Self {
        Self { gate: Some(gate), ..Self::new(Form::Range, signal) }
    }

    /// Every tap that the check reads, sorted and without duplicates.
    pub fn taps(&self) -> Vec<Tap> {
        let terms = self.inputs.iter().chain([&self.target]).flat_map(|feature| feature.terms());
        let mut taps: Vec<_> = terms.map(|(tap, _)| tap).chain(self.gate.into_iter().flat_map(Gate::taps)).collect();
        taps.sort_unstable();
        taps.dedup();
        taps
    }

    /// The signals that the check reads apart from its target, the gate's included.
    pub fn other_signals(&self) -> Vec<usize> {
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
