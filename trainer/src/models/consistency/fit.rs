//! Fits a spec's weights: least squares first, then a small network, trained with burn, on the remaining error.

use anyhow::Result;
use levee_onnx::checks::{Hidden, Net, UNITS, Units};
use levee_onnx::network::{Activation, Stack};
use levee_shared::{Form, Tap};
use rand::prelude::*;

use super::columns::Columns;
use super::context::RowSample;
use super::fitted::Fitted;
use super::select::MIN_RESIDUAL;
use super::spec::{CheckSpec, Feature};
use super::statistics::{moments, quantiles};
use super::tuning::BALANCE_FRAMES;
use crate::nn::{self, Optimiser, Rule};

const MIN_ROWS_FOR_A_NETWORK: usize = 1_500;
const BATCH: usize = 256;
const LEARNING_RATE: f32 = 0.04;
/// Where the Huber loss turns linear, in deviations of the linear fit's residual.
const HUBER_BOUND: f32 = 0.5;
/// A network is kept only if it lowers the log of the band's width on held-out rows by this much.
const MIN_NETWORK_GAIN: f32 = 0.1;

/// Values on the sampled rows, and the linear function of the taps that gives them.
struct Series {
    values: Vec<f32>,
    /// A weight for each tap, then a constant.
    weights: Vec<f32>,
}

impl Series {
    fn centred(mut values: Vec<f32>, weights: impl Iterator<Item = f32>) -> Self {
        let (mean, _) = moments(values.iter().copied());
        values.iter_mut().for_each(|value| *value -= mean);
        Self { values, weights: weights.chain([-mean]).collect() }
    }

    /// The feature, averaged over windows of `frames`.
    fn of(feature: Feature, taps: &[Tap], columns: &Columns, rows: &[usize], frames: usize) -> Self {
        let weight = |tap: &Tap| feature.terms().find(|term| term.0 == *tap).map_or(0.0, |term| term.1);
        let values = if frames > 1 { feature.means(columns, rows, frames) } else { feature.values(columns, rows) };
        Self::centred(values, taps.iter().map(weight))
    }

    fn covariance(&self, other: &Self) -> f32 {
        let sum: f64 = self.values.iter().zip(&other.values).map(|(&a, &b)| f64::from(a * b)).sum();
        (sum / self.values.len().max(1) as f64) as f32
    }

    /// Subtracts the projection on an orthonormal basis.
    fn regress_out(&mut self, basis: &[Self]) {
        for other in basis {
            let share = self.covariance(other);
            let parts = self.values.iter_mut().zip(&other.values).chain(self.weights.iter_mut().zip(&other.weights));
            parts.for_each(|(value, part)| *value -= share * part);
        }
    }

    fn deviation(&self) -> f32 {
        self.covariance(self).sqrt().max(MIN_RESIDUAL)
    }
}

/// Uncorrelated series of unit variance that span the same space (Gram-Schmidt).
fn whiten(series: impl Iterator<Item = Series>) -> Vec<Series> {
    let mut basis: Vec<Series> = Vec::new();
    for mut next in series {
        next.regress_out(&basis);
        let deviation = next.deviation();
        next.values.iter_mut().chain(&mut next.weights).for_each(|value| *value /= deviation);
        basis.push(next);
    }
    basis
}

pub fn fit(spec: CheckSpec, columns: &Columns, sample: &RowSample, steps: usize, rng: &mut StdRng) -> Result<Fitted> {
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

    let (linear, bias) = (residual.weights[..taps.len()].into(), residual.weights[taps.len()]);
    let linear_fit = Fitted { spec, net: Net { taps: (0..taps.len()).collect(), linear, bias, hidden: None } };
    let CheckSpec { inputs, gate, .. } = &linear_fit.spec;
    if inputs.is_empty() || rows.len() < MIN_ROWS_FOR_A_NETWORK || steps == 0 || frames > 1 {
        return Ok(linear_fit);
    }
    let gate = gate.map(|gate| Feature::level(gate.signal, 0)).filter(|gate| !inputs.contains(gate));
    let basis = whiten(gate.iter().chain(inputs).map(series));
    let parameters = train(&basis, &residual, steps, rng)?;
    let net = with_network(&linear_fit.net, &basis, residual.deviation(), &parameters);
    let network_fit = Fitted { net, ..linear_fit.clone() };
    let held_out = columns.complete(&taps, &sample.held_out);
    let gain = log_width(&linear_fit, columns, &held_out) - log_width(&network_fit, columns, &held_out);
    Ok(if gain > MIN_NETWORK_GAIN { network_fit } else { linear_fit })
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

/// Subtracts a network's prediction from a linear residual, with the whitening folded into the network's weights.
fn with_network(linear_fit: &Net, basis: &[Series], deviation: f32, parameters: &[f32]) -> Net {
    let (rows, output_bias) = parameters.as_chunks::<UNITS>();
    let (biases, output) = (rows[basis.len()], rows[basis.len() + 1]);
    let for_term = |term: usize, mut sum: Units| {
        for (input, row) in basis.iter().zip(rows) {
            sum = std::array::from_fn(|unit| sum[unit] + input.weights[term] * row[unit]);
        }
        sum
    };
    let taps = linear_fit.taps.len();
    let weights = (0..taps).map(|tap| for_term(tap, [0.0; UNITS])).collect();
    let hidden = Hidden { weights, bias: for_term(taps, biases), output: output.map(|weight| -deviation * weight) };
    Net { bias: linear_fit.bias - deviation * output_bias[0], hidden: Some(hidden), ..linear_fit.clone() }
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
