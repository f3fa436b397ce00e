//! Turns specs into fitted, calibrated checks, and those into a model file.

use anyhow::Result;
use levee_onnx::ModelFile;
use levee_shared::{Form, Role, When};
use rayon::prelude::*;

use super::calibrate::{CalibratedCheck, Margin};
use super::context::FitContext;
use super::fitted::Fitted;
use super::generate::SpecGenerator;
use super::spec::CheckSpec;
use super::{export, fit, kinds, rng};
use crate::progress;

impl FitContext<'_> {
    /// Chooses, fits and calibrates every kind of check.
    pub fn learn(&self, generator: &mut SpecGenerator<'_>, depth: usize) -> Result<Vec<CalibratedCheck>> {
        let mut specs = generator.ranges_and_relations(depth);
        specs.extend(generator.keep_new(self.ranges_by_running_flags()));
        specs.extend(kinds::specs(self));
        kinds::drop_relations_between_tanks(&mut specs);
        log::info!("Fitting {} checks", specs.len());
        let mut checks = self.calibrate_each(self.fit(specs)?);
        kinds::unlimit_states_ended_by_set_points(&mut checks);
        Ok(checks)
    }

    /// For every signal, one range while the plant runs and another while it is stopped.
    fn ranges_by_running_flags(&self) -> Vec<CheckSpec> {
        let mut specs = Vec::new();
        for gate in self.running_flags().filter_map(|flag| self.columns.gate(flag, When::On)) {
            let others = (0..self.data.signals.len()).filter(|&signal| signal != gate.signal);
            specs.extend(others.map(|signal| CheckSpec::gated_range(signal, gate)));
        }
        specs
    }

    pub fn running_flags(&self) -> impl Iterator<Item = usize> {
        let signals = self.data.signals.iter().enumerate();
        signals.filter(|(_, signal)| signal.about.role == Some(Role::RunningFlag)).map(|(index, _)| index)
    }

    /// Fits each spec's weights. A set-point keeps only its plain range check, since operators may move it.
    pub fn fit(&self, mut specs: Vec<CheckSpec>) -> Result<Vec<Fitted>> {
        specs.retain(|spec| {
            let is_plain_range = matches!(spec.form, Form::Range | Form::Idle) && spec.gate.is_none();
            is_plain_range || self.data.signals[spec.target.signal].about.role != Some(Role::SetPoint)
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
        let calibrate = |check: Fitted| Some(CalibratedCheck { limits: kinds::calibrate(&check, self)?, check });
        checks.into_par_iter().inspect(|_| bar.inc(1)).filter_map(calibrate).collect()
    }

    pub fn cross_validated_margin(&self, checks: &[CalibratedCheck]) -> Margin {
        let budget = self.setup.settings.false_alarms;
        Margin::by_cross_validation(checks, budget.allowed(self.columns.known_rows.len(), self.period))
    }

    pub fn export(&self, checks: &[CalibratedCheck], margin: Margin) -> ModelFile {
        let checks = checks.iter().map(|check| (&check.check, margin.evidence(check))).collect();
        export::model_file(checks, self.columns, &self.data.signals, self.period, &self.scales)
    }
}
