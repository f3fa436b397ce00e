//! Gives a spec its weights: least squares first, then a tiny network on burn for what is left.

use anyhow::Result;
use levee_onnx::checks::{Hidden, Net, UNITS, Units};
use levee_onnx::network::{Activation, Stack};
use levee_shared::{Form, Tap};
use rand::prelude::*;

use super::columns::Columns;
use super::context::Sample;
use super::fitted::Fitted;
use super::select::MIN_RESIDUAL;
use super::spec::{CheckSpec, Feature};
use super::statistics::{moments, quantiles};
use super::tuning::BALANCE_FRAMES;
use crate::nn::{self, Optimiser, Rule};

const MIN_ROWS_FOR_A_NETWORK: usize = 1_500;
const BATCH: usize = 256;
const LEARNING_RATE: f32 = 0.04;
/// Errors beyond this share of the linear fit's deviation all pull alike (Huber's loss).
const HUBER_BOUND: f32 = 0.5;
/// How much a network has to narrow the logarithm of the band on held-out rows to be kept.
const MIN_GAIN: f32 = 0.1;

/// Values on the sampled rows, and the linear function of the taps that gives them.
struct Series {
    values: Vec<f32>,
    /// A weight for each tap, then a constant.
    form: Vec<f32>,
}

impl Series {
    fn centred(mut values: Vec<f32>, weights: impl Iterator<Item = f32>) -> Self {
        let (mean, _) = moments(values.iter().copied());
        values.iter_mut().for_each(|value| *value -= mean);
        Self { values, form: weights.chain([-mean]).collect() }
    }

    fn of(feature: Feature, taps: &[Tap], columns: &Columns, rows: &[usize], frames: usize) -> Self {
        let weight = |tap: &Tap| feature.terms().find(|term| term.0 == *tap).map_or(0.0, |term| term.1);
        let values = if frames > 1 { feature.means(columns, rows, frames) } else { feature.values(columns, rows) };
        Self::centred(values, taps.iter().map(weight))
    }

    fn product(&self, other: &Self) -> f32 {
        let sum: f64 = self.values.iter().zip(&other.values).map(|(&a, &b)| f64::from(a * b)).sum();
        (sum / self.values.len().max(1) as f64) as f32
    }

    /// Takes out what uncorrelated series of unit variance explain.
    fn regress_out(&mut self, basis: &[Self]) {
        for other in basis {
            let share = self.product(other);
            let parts = self.values.iter_mut().zip(&other.values).chain(self.form.iter_mut().zip(&other.form));
            parts.for_each(|(value, part)| *value -= share * part);
        }
    }

    fn deviation(&self) -> f32 {
        self.product(self).sqrt().max(MIN_RESIDUAL)
    }
}

/// Uncorrelated series of unit variance that span the same space (Gram-Schmidt).
fn whiten(series: impl Iterator<Item = Series>) -> Vec<Series> {
    series.fold(Vec::new(), |mut basis, mut next| {
        next.regress_out(&basis);
        let deviation = next.deviation();
        next.values.iter_mut().chain(&mut next.form).for_each(|value| *value /= deviation);
        basis.push(next);
        basis
    })
}

pub fn fit(spec: CheckSpec, columns: &Columns, sample: &Sample, steps: usize, rng: &mut StdRng) -> Result<Fitted> {
    let taps = spec.taps();
    let mut rows = columns.complete(&taps, &sample.fitted);
    let frames = if spec.form == Form::Balance { BALANCE_FRAMES } else { 1 };
    if frames > 1 {
        let is_known = |row, tap: &Tap| !Feature::level(tap.signal, tap.lag).means(columns, &[row], frames)[0].is_nan();
        rows.retain(|&row| taps.iter().all(|tap| is_known(row, tap)));
    }
    rows.shuffle(rng);
    let series = |&feature: &Feature| Series::of(feature, &taps, columns, &rows, frames);
    // The gate's state has no weights: the shift that it explains goes into the centres of the two bands.
    let states = spec.gated(columns, rows.iter().copied()).into_iter().map(f32::from).collect();
    let state = Series::centred(states, taps.iter().map(|_| 0.0));
    let mut residual = series(&spec.target);
    residual.regress_out(&whiten([state].into_iter().chain(spec.inputs.iter().map(series))));

    let (linear, bias) = (residual.form[..taps.len()].into(), residual.form[taps.len()]);
    let straight = Fitted { spec, net: Net { taps: (0..taps.len()).collect(), linear, bias, hidden: None } };
    let CheckSpec { inputs, gate, .. } = &straight.spec;
    if inputs.is_empty() || rows.len() < MIN_ROWS_FOR_A_NETWORK || steps == 0 || frames > 1 {
        return Ok(straight);
    }
    let gate = gate.map(|gate| Feature::level(gate.signal, 0)).filter(|gate| !inputs.contains(gate));
    let basis = whiten(gate.iter().chain(inputs).map(series));
    let parameters = train(&basis, &residual, steps, rng)?;
    let curved =
        Fitted { net: with_network(&straight.net, &basis, residual.deviation(), &parameters), ..straight.clone() };
    let held_out = columns.complete(&taps, &sample.held_out);
    let gain = log_width(&straight, columns, &held_out) - log_width(&curved, columns, &held_out);
    Ok(if gain > MIN_GAIN { curved } else { straight })
}

fn train(basis: &[Series], residual: &Series, steps: usize, rng: &mut StdRng) -> Result<Vec<f32>> {
    let stack = Stack::dense(&[basis.len(), UNITS, 1], Activation::Tanh);
    let deviation = residual.deviation();
    let batch = |start: usize| {
        let inputs = (start..start + BATCH).flat_map(|row| basis.iter().map(move |input| input.values[row]));
        let targets = residual.values[start..][..BATCH].iter().map(|value| value / deviation);
        (nn::matrix(inputs.collect(), basis.len()), nn::matrix(targets.collect(), 1))
    };
    let batches: Vec<_> = (0..residual.values.len() / BATCH).map(|index| batch(index * BATCH)).collect();
    let mut optimiser = Optimiser::new(Rule::Adam, LEARNING_RATE, nn::initial_parameters(&stack, rng));
    for (step, (inputs, targets)) in batches.iter().cycle().take(steps).enumerate() {
        optimiser.learning_rate = LEARNING_RATE * (1.0 - step as f32 / steps as f32);
        optimiser.step(|parameters| {
            nn::huber(nn::forward(&stack, parameters, inputs.clone()), targets.clone(), HUBER_BOUND)
        })?;
    }
    Ok(optimiser.values)
}

/// Takes a network's prediction off a linear residual, with the whitening folded into its weights.
fn with_network(straight: &Net, basis: &[Series], deviation: f32, parameters: &[f32]) -> Net {
    let (rows, output_bias) = parameters.as_chunks::<UNITS>();
    let (biases, output) = (rows[basis.len()], rows[basis.len() + 1]);
    let for_term = |term: usize, start: Units| {
        let add = |sum: Units, (input, row): (&Series, &Units)| {
            std::array::from_fn(|unit| sum[unit] + input.form[term] * row[unit])
        };
        basis.iter().zip(rows).fold(start, add)
    };
    let taps = straight.taps.len();
    let weights = (0..taps).map(|tap| for_term(tap, [0.0; UNITS])).collect();
    let hidden = Hidden { weights, bias: for_term(taps, biases), output: output.map(|weight| -deviation * weight) };
    Net { bias: straight.bias - deviation * output_bias[0], hidden: Some(hidden), ..straight.clone() }
}

/// The mean logarithm of how wide a band the check would need on `rows`.
fn log_width(check: &Fitted, columns: &Columns, rows: &[usize]) -> f32 {
    let series: Vec<_> =
        check.spec.taps().into_iter().map(|tap| Feature::level(tap.signal, tap.lag).values(columns, rows)).collect();
    let residuals = check.residuals_of(&series);
    let weighted = |state| {
        let mut values = residuals.in_state(state);
        let [low, high] = quantiles(&mut values, [0.005, 0.995]);
        (high - low + 4.0 * MIN_RESIDUAL).ln() * values.len() as f32
    };
    (weighted(false) + weighted(true)) / rows.len().max(1) as f32
}
