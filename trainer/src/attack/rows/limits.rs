//! What an attacker may change: which signals, how far, and in what steps.

use anyhow::Result;
use levee_shared::{Kind, Signal};

use super::flow::{Budget, FlowLimits};
use super::{FeasibleSet, FeatureBounds, Grain};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    /// Signals that may take any value of a range.
    ranges: Vec<FeatureBounds>,
    /// The share of its range that each of those may move by.
    reach: Option<f32>,
    flow: FlowLimits,
}

impl Limits {
    /// Every measured signal may take any value of its training range. Time is trusted, so calendar terms stay.
    pub fn in_range(signals: &[Signal]) -> Self {
        let measured = signals.iter().enumerate().filter(|(_, signal)| signal.is_measured());
        Self { ranges: measured.map(|(index, signal)| knob(index, signal)).collect(), ..Self::default() }
    }

    /// The first paper's attacker: every input takes any real value, calendar terms and switches too.
    pub fn unbounded(signals: &[Signal]) -> Self {
        /// So many ranges away that no attack gets there.
        const FAR: f32 = 1e3;
        let free = |(index, signal)| {
            let knob = knob(index, signal);
            FeatureBounds {
                low: knob.low - FAR * knob.unit,
                high: knob.high + FAR * knob.unit,
                grain: Grain::Continuous,
                ..knob
            }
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
        self.ranges.retain(|knob| signals.contains(&knob.signal));
        self.flow.retain(signals);
        self
    }

    /// The same limits for an attacker who moves each number by at most `reach` of its range, and no state.
    /// A flow's fields keep their budget.
    pub fn within(mut self, reach: f32) -> Self {
        self.ranges.retain(|knob| knob.grain != Grain::States);
        Self { reach: Some(reach), ..self }
    }

    /// The signals that the attacker can set.
    pub fn signals(&self) -> Vec<usize> {
        self.ranges.iter().map(|knob| knob.signal).chain(self.flow.signals()).collect()
    }

    /// What can be done to one row. A true value outside its range may always be left as it is.
    pub fn room<'a>(&self, origin: &'a [f32]) -> FeasibleSet<'a> {
        let placed = |knob: &FeatureBounds| {
            let value = origin[knob.signal];
            // A pump that never ran in training looks like a switch, until its flow is measured.
            let is_stray = value.fract() != 0.0 || (knob.grain == Grain::States && value > knob.high);
            let grain = if is_stray { Grain::Continuous } else { knob.grain };
            let knob = FeatureBounds { low: knob.low.min(value), high: knob.high.max(value), grain, ..*knob };
            let Some(step) = self.reach.map(|reach| reach * knob.unit) else { return knob };
            FeatureBounds { low: knob.snap(value - step), high: knob.snap(value + step), ..knob }
        };
        let knobs = self.ranges.iter().map(placed).chain(self.flow.knobs(origin)).collect();
        FeasibleSet { origin, knobs, ties: self.flow.ties(origin) }
    }
}

fn knob(index: usize, signal: &Signal) -> FeatureBounds {
    let span = signal.max - signal.min;
    let grain = match signal.kind {
        Kind::Switch | Kind::Status | Kind::Category => Grain::States,
        _ if signal.resolution == 1.0 => Grain::Whole,
        _ => Grain::Continuous,
    };
    let (low, high) = if signal.kind == Kind::Switch { (0.0, 1.0) } else { (signal.min, signal.max) };
    FeatureBounds { signal: index, low, high, unit: if span > 0.0 { span } else { 1.0 }, grain, adds: false }
}
