//! What an attacker may change: which signals, how far, and in what steps.

use anyhow::Result;
use levee_shared::{Kind, Signal};

use super::flow::{Budget, FlowLimits};
use super::{Domain, FeasibleSet, FeatureBounds};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// Signals that may take any value of a range.
    ranges: Vec<FeatureBounds>,
    /// The most that each of `ranges` may move, as a share of its range.
    reach: Option<f32>,
    flow: FlowLimits,
}

impl Limits {
    /// Every measured signal may take any value of its training range. Time is trusted, so calendar terms stay.
    pub fn in_range(signals: &[Signal]) -> Self {
        let measured = signals.iter().enumerate().filter(|(_, signal)| signal.is_measured());
        Self { ranges: measured.map(|(index, signal)| training_bounds(index, signal)).collect(), ..Self::default() }
    }

    /// The first paper's attacker: every input takes any real value, calendar terms and switches too.
    pub fn unbounded(signals: &[Signal]) -> Self {
        /// In training ranges: further than any attack goes.
        const FAR: f32 = 1e3;
        let free = |(index, signal)| {
            let feature = training_bounds(index, signal);
            let (low, high) = (feature.low - FAR * feature.unit, feature.high + FAR * feature.unit);
            FeatureBounds { low, high, domain: Domain::Continuous, ..feature }
        };
        Self { ranges: signals.iter().enumerate().map(free).collect(), ..Self::default() }
    }

    /// For a classifier: a valid flow within `budget`, or [`Self::in_range`] if no column belongs to a flow.
    pub fn for_rows(signals: &[Signal], budget: &Budget) -> Result<Self> {
        let flow = FlowLimits::new(signals, budget)?;
        Ok(if flow.is_empty() { Self::in_range(signals) } else { Self { flow, ..Self::default() } })
    }

    pub fn is_flow(&self) -> bool {
        !self.flow.is_empty()
    }

    /// The same limits for an attacker who holds only `signals`.
    pub fn only(mut self, signals: &[usize]) -> Self {
        self.ranges.retain(|feature| signals.contains(&feature.signal));
        self.flow.retain(signals);
        self
    }

    /// The same limits for an attacker who moves each number by at most `reach` of its range, and no state.
    /// A flow's fields keep their budget.
    pub fn within(mut self, reach: f32) -> Self {
        self.ranges.retain(|feature| feature.domain != Domain::Categorical);
        Self { reach: Some(reach), ..self }
    }

    /// The signals that the attacker can set.
    pub fn signals(&self) -> Vec<usize> {
        self.ranges.iter().map(|feature| feature.signal).chain(self.flow.signals()).collect()
    }

    /// A true value outside its range may always be left as it is.
    pub fn feasible_set<'a>(&self, origin: &'a [f32]) -> FeasibleSet<'a> {
        let placed = |feature: &FeatureBounds| {
            let value = origin[feature.signal];
            // The flow of a pump that never ran in training was taken for a switch, but is really continuous.
            let is_stray = value.fract() != 0.0 || (feature.domain == Domain::Categorical && value > feature.high);
            let domain = if is_stray { Domain::Continuous } else { feature.domain };
            let feature =
                FeatureBounds { low: feature.low.min(value), high: feature.high.max(value), domain, ..*feature };
            let Some(step) = self.reach.map(|reach| reach * feature.unit) else { return feature };
            FeatureBounds { low: feature.snap(value - step), high: feature.snap(value + step), ..feature }
        };
        let features = self.ranges.iter().map(placed).chain(self.flow.features(origin)).collect();
        FeasibleSet { origin, features, derived: self.flow.derived(origin) }
    }
}

fn training_bounds(index: usize, signal: &Signal) -> FeatureBounds {
    let span = signal.max - signal.min;
    let domain = match signal.kind {
        Kind::Switch | Kind::Status | Kind::Category => Domain::Categorical,
        _ if signal.resolution == 1.0 => Domain::Integer,
        _ => Domain::Continuous,
    };
    let (low, high) = if signal.kind == Kind::Switch { (0.0, 1.0) } else { (signal.min, signal.max) };
    FeatureBounds { signal: index, low, high, unit: if span > 0.0 { span } else { 1.0 }, domain, add_only: false }
}
