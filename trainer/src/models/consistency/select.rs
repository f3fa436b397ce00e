//! Chooses a relation's inputs by forward selection, minimising `ln(residual variance) + the inputs' penalties`.
//!
//! Candidates are compared by a linear fit in each state of a gate, which is far cheaper than training the network.
//! The penalties are tuned on development data.

use levee_shared::{Form, Gate, When};

use super::columns::Columns;
use super::regression::{Covariance, Regression};
use super::spec::{CheckSpec, Feature};

/// No fit is credited with a residual below this share of its signal's deviation.
pub const MIN_RESIDUAL: f32 = 0.005;
const MAX_GATES: usize = 6;

const GATE_PENALTY: f64 = 0.3;
/// Against chance fits: this is divided by the effective sample size, and charged for each state of the gate.
const CHANCE_PENALTY: f64 = 15.0;
/// For the level of a non-stationary input, since two drifting signals correlate even if they are unrelated.
const NONSTATIONARY_PENALTY: f64 = 1.5;
/// For each doubling of an input's lag, since a long lag prolongs an alarm.
const LAG_PENALTY: f64 = 0.15;
/// A spec that leaves more than this share of its signal's deviation unexplained is of no use.
const MAX_UNEXPLAINED: f64 = 0.9;
/// The same for the level of a non-stationary signal, since the unexplained part goes on drifting.
const MAX_UNEXPLAINED_DRIFT: f64 = 0.35;

#[derive(Clone, Copy)]
pub struct Sparsity {
    max_inputs: usize,
    max_signals: usize,
    /// For an input from a signal that the check already reads, and from a new one.
    penalties: [f64; 2],
}

/// Few other signals, since each gives an attacker one more way to silence the check.
pub const SPARSE: Sparsity = Sparsity { max_inputs: 7, max_signals: 5, penalties: [0.05, 0.25] };
pub const WIDE: Sparsity = Sparsity { max_inputs: 16, max_signals: usize::MAX, penalties: [0.01; 2] };

/// A gate and the features' covariance in each of its states; or no gate, and one covariance.
type Gating = (Option<Gate>, Vec<Covariance>);

#[derive(Clone)]
struct Choice {
    spec: CheckSpec,
    log_variance: f64,
    penalty: f64,
}

impl Choice {
    fn cost(&self) -> f64 {
        self.log_variance + self.penalty
    }
}

pub struct Selector<'a> {
    columns: &'a Columns,
    signal: usize,
    features: Vec<Feature>,
    gatings: Vec<Gating>,
}

impl<'a> Selector<'a> {
    pub fn new(columns: &'a Columns, rows: &[usize], signal: usize, shortlist: &[Feature]) -> Self {
        let mut is_complete = vec![true; rows.len()];
        let (mut features, mut series, mut fewest_rows) = (Vec::new(), Vec::new(), None);
        for &feature in shortlist {
            let values = feature.values(columns, rows);
            let narrowed: Vec<_> =
                is_complete.iter().zip(&values).map(|(&complete, value)| complete && !value.is_nan()).collect();
            let count = narrowed.iter().filter(|&&complete| complete).count();
            // Skip an input with so many gaps that under half of the first feature's rows would be left.
            if count >= *fewest_rows.get_or_insert(count / 2) {
                is_complete = narrowed;
                features.push(feature);
                series.push(values);
            }
        }
        let mut gatings = vec![(None, vec![Covariance::new(&series, |row| is_complete[row])])];
        // An idle signal would seem perfectly explained in whichever state it happened never to run in.
        let may_gate =
            |feature: &&Feature| feature.max_lag() == 0 && feature.signal != signal && !columns.columns[signal].is_idle;
        let gates = features.iter().filter(may_gate).filter_map(|feature| columns.gate(feature.signal, When::On));
        for gate in gates.take(MAX_GATES) {
            let gated = CheckSpec::gated_range(signal, gate).gated(columns, rows.iter().copied());
            let states =
                [false, true].map(|state| Covariance::new(&series, |row| is_complete[row] && gated[row] == state));
            gatings.push((Some(gate), states.into()));
        }
        Self { columns, signal, features, gatings }
    }

    /// The best check that reads no `banned` signal. Banning the target itself bans its past.
    pub fn choose(&self, banned: &[usize], sparsity: Sparsity) -> Option<CheckSpec> {
        // The level of a non-stationary signal will leave the range that a fit has seen; its changes will not.
        let is_nonstationary = self.columns.columns[self.signal].is_nonstationary();
        let by_change = is_nonstationary && !banned.contains(&self.signal);
        let wanted = if by_change { Feature::change(self.signal, 0, 1) } else { Feature::level(self.signal, 0) };
        let target = self.features.iter().position(|&feature| feature == wanted)?;
        let gatings = self.gatings.iter().filter(|(gate, _)| gate.is_none_or(|gate| !banned.contains(&gate.signal)));
        let choices = gatings.map(|gating| self.forward_select(target, gating, banned, sparsity));
        let best = choices.min_by(|a, b| a.cost().total_cmp(&b.cost()))?;
        let most_unexplained = if is_nonstationary && !by_change { MAX_UNEXPLAINED_DRIFT } else { MAX_UNEXPLAINED };
        let is_range = best.spec.inputs.is_empty() && !by_change;
        let spec = CheckSpec { form: if is_range { Form::Range } else { Form::Relation }, ..best.spec };
        ((best.log_variance / 2.0).exp() < most_unexplained).then_some(spec)
    }

    /// Adds the best input at each step, and returns the step with the lowest cost.
    fn forward_select(&self, target: usize, (gate, states): &Gating, banned: &[usize], sparsity: Sparsity) -> Choice {
        let mut regressions: Vec<_> = states.iter().map(|covariance| Regression::new(covariance, target)).collect();
        let spec =
            CheckSpec { target: self.features[target], gate: *gate, ..CheckSpec::new(Form::Relation, self.signal) };
        let log_variance = self.log_variance(&regressions, Regression::variance);
        let mut latest = Choice { spec, log_variance, penalty: if gate.is_some() { GATE_PENALTY } else { 0.0 } };
        let mut best = latest.clone();
        while latest.spec.inputs.len() < sparsity.max_inputs {
            let others = latest.spec.other_signals();
            let mut candidates: Vec<(usize, f64, f64)> = Vec::new();
            for (input, &feature) in self.features.iter().enumerate() {
                let is_new = feature.signal != self.signal && !others.contains(&feature.signal);
                let is_target = feature.signal == self.signal && feature.lag == 0;
                let is_barred = banned.contains(&feature.signal) || (is_new && others.len() == sparsity.max_signals);
                if !is_target && !is_barred && !latest.spec.inputs.contains(&feature) {
                    let log_variance = self.log_variance(&regressions, |regression| regression.variance_with(input));
                    let risk = self.risk_penalty(feature, &latest.spec, states);
                    candidates.push((input, log_variance, sparsity.penalties[usize::from(is_new)] + risk));
                }
            }
            let cheapest = candidates.into_iter().min_by(|a, b| (a.1 + a.2).total_cmp(&(b.1 + b.2)));
            let Some((input, log_variance, penalty)) = cheapest else { break };
            regressions.iter_mut().for_each(|regression| regression.add(input));
            latest.spec.inputs.push(self.features[input]);
            latest.log_variance = log_variance;
            latest.penalty += penalty;
            if latest.cost() < best.cost() {
                best = latest.clone();
            }
        }
        best
    }

    /// The mean logarithm of the unexplained variance.
    fn log_variance<'r>(&self, regressions: &[Regression<'r>], variance: impl Fn(&Regression<'r>) -> f64) -> f64 {
        let floor = f64::from(MIN_RESIDUAL.max(self.columns.columns[self.signal].resolution / 2.0)).powi(2);
        let rows: usize = regressions.iter().map(Regression::rows).sum();
        regressions.iter().map(|regression| regression.rows() as f64 * (variance(regression) + floor).ln()).sum::<f64>()
            / rows.max(1) as f64
    }

    /// The penalty for the risks of an input: that it helps only by chance, or prolongs an alarm.
    fn risk_penalty(&self, feature: Feature, spec: &CheckSpec, states: &[Covariance]) -> f64 {
        let (own, other) = (&self.columns.columns[self.signal], &self.columns.columns[feature.signal]);
        // Autocorrelation shrinks the effective sample size, unless differencing or the target's own past removes it.
        let whitens = |input: &Feature| input.signal == self.signal;
        let is_whitened = [feature, spec.target].iter().any(|feature| feature.minus_lag.is_some())
            || whitens(&feature)
            || spec.inputs.iter().any(whitens);
        let autocorrelation_time =
            if is_whitened { 1.0 } else { f64::from(own.autocorrelation_time.min(other.autocorrelation_time)) / 2.0 };
        let rows: usize = states.iter().map(|covariance| covariance.rows).sum();
        let independent = (self.columns.rows() as f64 / autocorrelation_time).min(rows as f64).max(1.0);
        let by_chance = CHANCE_PENALTY * states.len() as f64 / independent;
        let spurious =
            if feature.minus_lag.is_none() && other.is_nonstationary() { NONSTATIONARY_PENALTY } else { 0.0 };
        by_chance + spurious + LAG_PENALTY * (feature.max_lag().max(1) as f64).log2()
    }
}
