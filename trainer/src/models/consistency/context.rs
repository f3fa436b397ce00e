//! Turns specs into fitted, calibrated checks, and those into a model file.

use std::time::Duration;

use anyhow::Result;
use levee_onnx::ModelFile;
use levee_shared::{Form, Role, When};
use rand::prelude::*;
use rayon::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::columns::Columns;
use super::fitted::Fitted;
use super::grow::Grower;
use super::spec::CheckSpec;
use super::steadiness::Steadiness;
use super::tuning::Scales;
use super::{export, fit, forms, rng};
use crate::config::{Config, Hardening};
use crate::models::TrainingSet;
use crate::progress;

/// A large plant gets fewer checks a signal, so that depth times signals stays under this.
const MAX_DEPTH_IN_ALL: usize = 3_000;
const MAX_SAMPLED_ROWS: usize = 8_192;

/// The rows that weights are fitted on, and the blocks of time between them that judge each fit.
pub struct Sample {
    pub fitted: Vec<usize>,
    pub held_out: Vec<usize>,
}

impl Sample {
    fn new(rows: &[usize], rng: &mut StdRng) -> Self {
        let mut draw = |is_held_out| {
            let blocks = rows.chunks(rows.len().div_ceil(20).max(1)).enumerate();
            let part: Vec<_> = blocks
                .filter(|(block, _)| (block % 5 == 4) == is_held_out)
                .flat_map(|(_, rows)| rows)
                .copied()
                .collect();
            let mut drawn: Vec<_> = part.sample(rng, MAX_SAMPLED_ROWS).copied().collect();
            drawn.sort_unstable();
            drawn
        };
        Self { fitted: draw(false), held_out: draw(true) }
    }
}

pub struct FitContext<'a> {
    pub data: &'a TrainingSet,
    pub columns: &'a Columns,
    pub period: Duration,
    pub config: &'a Config,
    pub sample: Sample,
    pub scales: Scales,
    pub steadiness: Steadiness,
}

impl<'a> FitContext<'a> {
    pub fn new(data: &'a TrainingSet, columns: &'a Columns, period: Duration, config: &'a Config) -> Self {
        let sample = Sample::new(&columns.known_rows, &mut rng(config.seed, 0));
        let scales = Scales::new(period, columns.known_rows.len());
        Self { data, columns, period, config, sample, scales, steadiness: Steadiness::new(columns) }
    }

    /// The checks with different witnesses to grow for each signal.
    pub fn depth(&self) -> usize {
        let most = (MAX_DEPTH_IN_ALL / self.columns.columns.len()).max(1);
        if self.config.hardening() == Hardening::Redundancy { self.config.consistency.depth.min(most) } else { 1 }
    }

    /// Chooses, fits and calibrates every kind of check.
    pub fn learn(&self, grower: &mut Grower<'_>, depth: usize) -> Result<Vec<CalibratedCheck>> {
        let mut specs = grower.cover(depth);
        specs.extend(grower.keep_new(self.ranges_by_running_flags()));
        specs.extend(forms::specs(self));
        forms::drop_coincidences(&mut specs);
        log::info!("Fitting {} checks", specs.len());
        let mut checks = self.calibrate_each(self.fit(specs)?);
        forms::leave_ends_to_set_points(&mut checks);
        Ok(checks)
    }

    fn ranges_by_running_flags(&self) -> Vec<CheckSpec> {
        let signals = || self.data.signals.iter().enumerate();
        let flags = signals().filter(|(_, signal)| signal.about.role == Some(Role::RunningFlag));
        let gates = flags.filter_map(|(flag, _)| self.columns.gate(flag, When::On));
        let ranges = gates.flat_map(|gate| {
            signals()
                .filter(move |&(signal, _)| signal != gate.signal)
                .map(move |(signal, _)| CheckSpec::range(signal, Some(gate)))
        });
        ranges.collect()
    }

    pub fn fit(&self, mut specs: Vec<CheckSpec>) -> Result<Vec<Fitted>> {
        specs.retain(|spec| {
            let is_own_range = matches!(spec.form, Form::Range | Form::Idle) && spec.gate.is_none();
            is_own_range || self.data.signals[spec.target.signal].about.role != Some(Role::SetPoint)
        });
        let bar = progress::bar("fitting", specs.len());
        let fit = |(index, spec)| {
            bar.inc(1);
            fit::fit(spec, self.columns, &self.sample, self.config.consistency.steps, &mut rng(self.config.seed, index))
        };
        specs.into_par_iter().enumerate().map(fit).collect()
    }

    pub fn calibrate_each(&self, checks: Vec<Fitted>) -> Vec<CalibratedCheck> {
        let bar = progress::bar("calibrating", checks.len());
        checks
            .into_par_iter()
            .inspect(|_| bar.inc(1))
            .filter_map(|check| Some(CalibratedCheck { ladder: forms::calibrate(&check, self)?, check }))
            .collect()
    }

    pub fn margin_by_blocks(&self, checks: &[CalibratedCheck]) -> Margin {
        let budget = self.config.consistency.false_alarms;
        Margin::by_blocks(checks, budget.allowed(self.columns.known_rows.len(), self.period))
    }

    pub fn export(&self, checks: &[CalibratedCheck], margin: Margin) -> ModelFile {
        let checks = checks.iter().map(|check| (&check.check, margin.evidence(check))).collect();
        export::model_file(checks, self.columns, &self.data.signals, self.period, &self.scales)
    }
}
