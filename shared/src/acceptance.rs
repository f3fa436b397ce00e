//! Learns what each check should allow once an operator has accepted an alarm as normal.
//!
//! Only the departures seen in the alarm become normal, not those between them and the band. They are learnt from the
//! alarm's frames, so any model can relearn them. A check's allowance depends only on its own outputs.

use crate::tuning::{ACCEPTED_BASELINE_FRAMES, ACCEPTED_LEVEL, ACCEPTED_SPELL_FACTOR, MAX_ACCEPTED_RANGES};
use crate::{Check, Cusum, Evidence, EvidenceState, Form, Manifest, Spell, fails};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Allowance {
    pub check: usize,
    /// For each state of the gate, in order: the ranges of departures from the band's centre that are normal too.
    departures: [Vec<[f32; 2]>; 2],
    /// The largest EWMA of the residuals inside the band, where that was unusual.
    bias: f32,
    /// For a dwell check: each run of one value that failed, at its longest.
    spells: Vec<Spell>,
}

impl Allowance {
    /// The nearest departure that is normal, for one that is outside the band.
    pub(crate) fn nearest(&self, departure: f32, is_gated: bool) -> f32 {
        let nearest = self.departures[usize::from(is_gated)].iter().map(|&[low, high]| departure.clamp(low, high));
        nearest.fold(0.0, |best, next| if (departure - next).abs() < (departure - best).abs() { next } else { best })
    }

    /// The lowest and the highest departure that is normal.
    pub(crate) fn extent(&self) -> [f32; 2] {
        let ends = self.departures.iter().flatten().flatten();
        ends.fold([0.0; 2], |[low, high], &end| [low.min(end), high.max(end)])
    }

    pub(crate) fn relax(&self, mut evidence: Evidence) -> Evidence {
        match &mut evidence {
            Evidence::Dwell(rule) => self.spells.iter().for_each(|spell| rule.allow(spell, ACCEPTED_SPELL_FACTOR)),
            Evidence::Cumulative(rule) => rule.ewma_limit = rule.ewma_limit.max(self.bias / ACCEPTED_LEVEL),
            Evidence::Instant { .. } => {}
        }
        evidence
    }

    /// Adds another allowance for the same check.
    pub(crate) fn merge(&mut self, other: &Self, check: &Check) {
        self.spells.extend(&other.spells);
        self.bias = self.bias.max(other.bias);
        let Some(rule) = check.evidence.cusum() else { return };
        for is_gated in [false, true] {
            other.departures[usize::from(is_gated)].iter().for_each(|&range| self.add(range, is_gated, rule));
        }
    }

    /// Inserts a range. The closest ranges are merged while the band would bridge their gap, or there are too many.
    fn add(&mut self, range: [f32; 2], is_gated: bool, rule: &Cusum) {
        let ranges = &mut self.departures[usize::from(is_gated)];
        ranges.insert(ranges.partition_point(|other| other[0] < range[0]), range);
        loop {
            let gaps = ranges.array_windows().map(|[before, after]| after[0] - before[1]).enumerate();
            let is_due = |&(_, gap): &(usize, f32)| {
                gap <= rule.band(is_gated).width() / 2.0 || ranges.len() > MAX_ACCEPTED_RANGES
            };
            let Some((at, _)) = gaps.min_by(|a, b| a.1.total_cmp(&b.1)).filter(is_due) else { return };
            let [_, high] = ranges.remove(at + 1);
            ranges[at][1] = ranges[at][1].max(high);
        }
    }
}

/// Learns allowances by replaying the frames before and during an alarm.
pub struct AllowanceLearner<'a> {
    manifest: &'a Manifest,
    replays: Vec<CheckReplay>,
}

#[derive(Default)]
struct CheckReplay {
    allowance: Allowance,
    state: EvidenceState,
    baseline_frames: u32,
    /// An EWMA like the check's own, but without its ceiling.
    mean: f32,
    is_in_failing_spell: bool,
}

impl<'a> AllowanceLearner<'a> {
    /// Only checks that read one of the alarm's `signals` are concerned, and never the engineer's own rules.
    pub fn new(manifest: &'a Manifest, signals: &[usize]) -> Self {
        let is_concerned = |(_, check): &(usize, &Check)| {
            check.form != Form::Rule && check.support.iter().any(|tap| signals.contains(&tap.signal))
        };
        let concerned = manifest.checks.iter().enumerate().filter(is_concerned);
        let allowances = concerned.map(|(check, _)| Allowance { check, ..Allowance::default() });
        let replays = allowances.map(|allowance| CheckReplay { allowance, ..CheckReplay::default() }).collect();
        Self { manifest, replays }
    }

    /// Takes a frame's model input and check outputs. Frames before the accepted ones only warm up the checks' state.
    pub fn observe(&mut self, input: &[f32], outputs: &[f32], is_accepted: bool) {
        let (window, signals) = (self.manifest.window, self.manifest.signals.len());
        for replay in &mut self.replays {
            let (check, output) = (&self.manifest.checks[replay.allowance.check], outputs[replay.allowance.check]);
            if output.is_finite() && check.support.iter().all(|tap| !input[tap.position(window, signals)].is_nan()) {
                replay.observe(check, output, check.is_gated(input, signals), is_accepted);
            }
        }
    }

    /// `is_ongoing` says that the alarm was still open: a signal that was constant may then stay so for ever.
    pub fn finish(mut self, is_ongoing: bool) -> Vec<Allowance> {
        for replay in self.replays.iter_mut().filter(|replay| is_ongoing && replay.is_in_failing_spell) {
            replay.allowance.spells.push(Spell { frames: u32::MAX, ..replay.state.spell });
        }
        let is_needed =
            |allowance: &Allowance| *allowance != Allowance { check: allowance.check, ..Allowance::default() };
        self.replays.into_iter().map(|replay| replay.allowance).filter(is_needed).collect()
    }
}

impl CheckReplay {
    fn observe(&mut self, check: &Check, output: f32, is_gated: bool, is_accepted: bool) {
        let evidence = &check.evidence;
        let Some(rule) = evidence.cusum() else {
            let is_failing = fails(evidence.observe(&mut self.state, output, is_gated)) && is_accepted;
            if is_failing && matches!(evidence, Evidence::Dwell(_)) {
                let is_same = |last: &mut Spell| last.frames + 1 == self.state.spell.frames && last.fault.is_none();
                self.allowance.spells.pop_if(is_same);
                self.allowance.spells.push(self.state.spell);
            }
            self.is_in_failing_spell = is_failing && self.state.spell.fault.is_none();
            return;
        };
        let band = rule.band(is_gated);
        let departure = output - band.centre - self.state.cusum.baseline;
        if !is_accepted && !rule.drift.is_fixed() && self.baseline_frames < ACCEPTED_BASELINE_FRAMES {
            self.baseline_frames += 1;
            self.state.cusum.baseline += departure / self.baseline_frames as f32;
            self.state.cusum.anchor = self.state.cusum.baseline;
            return;
        }
        if rule.observe(&mut self.state.cusum, output, is_gated) <= 0.0 {
            self.mean += rule.smoothing * (band.offset(output - self.state.cusum.baseline) - self.mean);
            if is_accepted && self.mean.abs() > ACCEPTED_LEVEL * rule.ewma_limit {
                self.allowance.bias = self.allowance.bias.max(self.mean.abs());
            }
        } else if is_accepted {
            // A switch gives one sample, which may lie anywhere in its new band.
            let margin = if is_gated && check.hold.is_some() { band.width() / 2.0 } else { 0.0 };
            self.allowance.add([departure - margin, departure + margin], is_gated, rule);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Band, Drift, Kind, Signal};

    #[test]
    fn only_what_was_seen_becomes_normal() {
        let rule = Cusum {
            bands: [Band { centre: 0.0, edges: [-1.0, 1.0], gains: [1.0; 2] }; 2],
            threshold: 3.0,
            outlier_limit: 9.0,
            outlier_step: 2.0,
            usual: 0.0,
            smoothing: 0.0,
            ewma_limit: 1.0,
            drift: Drift::default(),
        };
        let check = Check { evidence: Evidence::Cumulative(rule), ..Check::over_all(1, 1.0) };
        let manifest = Manifest::new("", vec![Signal::new("a", Kind::Analog, 0.0, 1.0)], None, vec![check]);
        let mut learner = AllowanceLearner::new(&manifest, &[0]);
        for (output, is_accepted) in [(-7.0, false), (5.0, true), (5.5, true), (100.0, true)] {
            learner.observe(&[output], &[output], is_accepted);
        }
        let [allowance] = &learner.finish(false)[..] else { panic!() };
        let nearest = [-7.0, 1.0, 5.2, 40.0, 99.0].map(|departure| allowance.nearest(departure, false));
        assert_eq!(nearest, [0.0, 0.0, 5.2, 5.5, 100.0]);
    }
}
