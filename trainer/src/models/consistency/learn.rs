//! Turns specs into fitted, calibrated checks, and those into a model file.

use anyhow::Result;
use levee_onnx::ModelFile;
use levee_shared::{Form, Role, When};
use rayon::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::context::FitContext;
use super::fitted::Fitted;
use super::grow::Grower;
use super::spec::CheckSpec;
use super::{export, fit, forms, rng};
use crate::progress;

impl FitContext<'_> {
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
            fit::fit(spec, self.columns, &self.sample, self.setup.settings.steps, &mut rng(self.setup.seed, index))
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
        let budget = self.setup.settings.false_alarms;
        Margin::by_blocks(checks, budget.allowed(self.columns.known_rows.len(), self.period))
    }

    pub fn export(&self, checks: &[CalibratedCheck], margin: Margin) -> ModelFile {
        let checks = checks.iter().map(|check| (&check.check, margin.evidence(check))).collect();
        export::model_file(checks, self.columns, &self.data.signals, self.period, &self.scales)
    }
}
