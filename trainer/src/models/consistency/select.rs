//! Chooses a check's inputs: the fewest signals that explain the target well.
//!
//! Each candidate is judged by a linear fit in either state of a gate, which stands in for the
//! network at a tiny share of its cost. Every input has a price, in the logarithm of the
//! unexplained variance, and must earn it.

use levee_shared::{Form, Gate, When};

use super::columns::Columns;
use super::regression::{Covariance, Regression};
use super::spec::{CheckSpec, Feature};

/// No fit is credited with a residual below this share of its signal's deviation.
pub const MIN_RESIDUAL: f32 = 0.005;
const MAX_GATES: usize = 6;

const GATE_PRICE: f64 = 0.3;
/// A spec that leaves more than this share of its signal's deviation unexplained is of no use.
const MAX_UNEXPLAINED: f64 = 0.9;
/// The same for the level of a wandering signal, since what is left of that goes on wandering.
const MAX_UNEXPLAINED_DRIFT: f64 = 0.35;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Breadth {
    /// Up to 7 inputs from 5 other signals: each signal is one more way to silence the check.
    Sparse,
    /// Up to 16 inputs from any signals.
    Wide,
}

#[derive(Clone)]
struct Choice {
    spec: CheckSpec,
    misfit: f64,
    price: f64,
}

impl Choice {
    fn cost(&self) -> f64 {
        self.misfit + self.price
    }
}

pub struct Selector<'a> {
    columns: &'a Columns,
    signal: usize,
    features: Vec<Feature>,
    /// The covariance in each state of each gate; the first has no gate and so one state.
    views: Vec<(Option<Gate>, Vec<Covariance>)>,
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
            // A patchy input would leave too few rows, here and in the field.
            if count >= *fewest_rows.get_or_insert(count / 2) {
                is_complete = narrowed;
                features.push(feature);
                series.push(values);
            }
        }
        let mut views = vec![(None, vec![Covariance::new(&series, |row| is_complete[row])])];
        // An idle signal would seem perfectly explained in whichever state it happened never to run in.
        let may_gate =
            |feature: &&Feature| feature.reach() == 0 && feature.signal != signal && !columns.columns[signal].is_idle;
        for gate in features
            .iter()
            .filter(may_gate)
            .filter_map(|feature| columns.gate(feature.signal, When::On))
            .take(MAX_GATES)
        {
            let gated = CheckSpec::range(signal, Some(gate)).gated(columns, rows.iter().copied());
            let states =
                [false, true].map(|state| Covariance::new(&series, |row| is_complete[row] && gated[row] == state));
            views.push((Some(gate), states.into()));
        }
        Self { columns, signal, features, views }
    }

    /// The best check that reads no `banned` signal. Banning the target itself bans its past.
    pub fn choose(&self, banned: &[usize], breadth: Breadth) -> Option<CheckSpec> {
        // The level of a wandering signal will leave the range that a fit has seen; its changes will not.
        let is_nonstationary = self.columns.columns[self.signal].is_nonstationary();
        let by_change = is_nonstationary && !banned.contains(&self.signal);
        let wanted = if by_change { Feature::change(self.signal, 0, 1) } else { Feature::level(self.signal, 0) };
        let target = self.features.iter().position(|&feature| feature == wanted)?;
        let views = self.views.iter().filter(|(gate, _)| gate.is_none_or(|gate| !banned.contains(&gate.signal)));
        let choices = views.map(|(gate, states)| self.forward_select(target, *gate, states, banned, breadth));
        let best = choices.min_by(|a, b| a.cost().total_cmp(&b.cost()))?;
        let most_unexplained = if is_nonstationary && !by_change { MAX_UNEXPLAINED_DRIFT } else { MAX_UNEXPLAINED };
        let is_range = best.spec.inputs.is_empty() && !by_change;
        let spec = CheckSpec { form: if is_range { Form::Range } else { Form::Relation }, ..best.spec };
        ((best.misfit / 2.0).exp() < most_unexplained).then_some(spec)
    }

    /// Adds the best input again and again, and keeps the cheapest spec on the way.
    fn forward_select(
        &self,
        target: usize,
        gate: Option<Gate>,
        states: &[Covariance],
        banned: &[usize],
        breadth: Breadth,
    ) -> Choice {
        let mut regressions: Vec<_> = states.iter().map(|covariance| Regression::new(covariance, target)).collect();
        let mut latest = Choice {
            spec: CheckSpec {
                form: Form::Relation,
                target: self.features[target],
                ..CheckSpec::range(self.signal, gate)
            },
            misfit: self.misfit(&regressions, Regression::variance),
            price: gate.map_or(0.0, |_| GATE_PRICE),
        };
        let mut best = latest.clone();
        let (most_inputs, most_witnesses) = if breadth == Breadth::Sparse { (7, 5) } else { (16, usize::MAX) };
        while latest.spec.inputs.len() < most_inputs {
            let witnesses = latest.spec.witnesses();
            let offer = |(input, &feature): (usize, &Feature)| {
                let is_new = feature.signal != self.signal && !witnesses.contains(&feature.signal);
                let is_target = feature.signal == self.signal && feature.lag == 0;
                if is_target
                    || banned.contains(&feature.signal)
                    || latest.spec.inputs.contains(&feature)
                    || (is_new && witnesses.len() == most_witnesses)
                {
                    return None;
                }
                let for_signal = match breadth {
                    Breadth::Sparse if is_new => 0.25,
                    Breadth::Sparse => 0.05,
                    Breadth::Wide => 0.01,
                };
                let misfit = self.misfit(&regressions, |regression| regression.variance_with(input));
                Some((input, misfit, for_signal + self.price_of_risk(feature, &latest.spec, states)))
            };
            let offers = self.features.iter().enumerate().filter_map(offer);
            let Some((input, misfit, price)) = offers.min_by(|a, b| (a.1 + a.2).total_cmp(&(b.1 + b.2))) else { break };
            regressions.iter_mut().for_each(|regression| regression.add(input));
            latest.spec.inputs.push(self.features[input]);
            (latest.misfit, latest.price) = (misfit, latest.price + price);
            if latest.cost() < best.cost() {
                best = latest.clone();
            }
        }
        best
    }

    /// The mean logarithm of the unexplained variance.
    fn misfit<'r>(&self, regressions: &[Regression<'r>], variance: impl Fn(&Regression<'r>) -> f64) -> f64 {
        let floor = f64::from(MIN_RESIDUAL.max(self.columns.columns[self.signal].step / 2.0)).powi(2);
        let rows: usize = regressions.iter().map(Regression::rows).sum();
        regressions.iter().map(|regression| regression.rows() as f64 * (variance(regression) + floor).ln()).sum::<f64>()
            / rows.max(1) as f64
    }

    /// The price of what can go wrong with an input: that it only seems to help, or drags out an alarm.
    fn price_of_risk(&self, feature: Feature, spec: &CheckSpec, states: &[Covariance]) -> f64 {
        let (own, other) = (&self.columns.columns[self.signal], &self.columns.columns[feature.signal]);
        // Slow series hold few independent values, unless their own past has been taken out.
        let whitens = |input: &Feature| input.signal == self.signal;
        let is_quick = [feature, spec.target].iter().any(|feature| feature.since_lag.is_some())
            || whitens(&feature)
            || spec.inputs.iter().any(whitens);
        let autocorrelation_time =
            if is_quick { 1.0 } else { f64::from(own.autocorrelation_time.min(other.autocorrelation_time)) / 2.0 };
        let rows: usize = states.iter().map(|covariance| covariance.rows).sum();
        let independent = (self.columns.rows() as f64 / autocorrelation_time).min(rows as f64).max(1.0);
        let by_chance = 15.0 * states.len() as f64 / independent;
        // Two drifting signals seem related when they are not, so the tie has to be strong.
        let spurious = if feature.since_lag.is_none() && other.is_nonstationary() { 1.5 } else { 0.0 };
        by_chance + spurious + 0.15 * (feature.reach().max(1) as f64).log2()
    }
}
