//! Turns fitted checks into a model file.

use std::time::Duration;

use levee_onnx::checks::{Checks, Net};
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Check, Evidence, Gate, Manifest, Signal};

use super::columns::Columns;
use super::fitted::Fitted;
use super::spec::CheckSpec;
use super::tuning::{SWITCH_HOLD_CYCLES, TimeScales};
use crate::models::ModelKind;

pub fn model_file(
    mut checks: Vec<(&Fitted, &Evidence)>,
    columns: &Columns,
    signals: &[Signal],
    period: Duration,
    scales: &TimeScales,
) -> ModelFile {
    checks.sort_by_key(|(check, _)| check.net.shape());
    let (history, columns) = (columns, &columns.columns);
    let in_own_units =
        |gate: Gate| Gate { above: gate.above / columns[gate.signal].gain + columns[gate.signal].shift, ..gate };
    let describe = |&(Fitted { spec, .. }, evidence): &(&Fitted, &Evidence)| Check {
        form: spec.form,
        target: Some(spec.target.signal),
        scale: columns[spec.target.signal].gain.recip(),
        support: spec.taps(),
        gate: spec.gate.map(in_own_units),
        evidence: evidence.clone(),
        rule: None,
        hold: spec.gate.is_some_and(Gate::is_switching_rule).then(|| switch_hold(spec, history, scales)),
        patience: Some(match evidence.cusum() {
            Some(rule) if !rule.drift.is_fixed() => scales.standing_delay,
            _ => scales.fixed_standing_delay,
        }),
    };
    let signals = signals.iter().zip(columns).map(|(signal, column)| Signal {
        min: column.range[0],
        max: column.range[1],
        raw_range: signal.raw_range.filter(|_| column.placeholders_removed == 0),
        ..signal.clone()
    });
    let described = checks.iter().map(describe).collect();
    let mut manifest = Manifest::new(ModelKind::Consistency.name(), signals.collect(), Some(period), described);
    manifest.alarm = scales.alarm;

    let place = |((fitted, _), check): (&(&Fitted, _), &Check)| {
        let taps = check.support.iter().map(|tap| tap.position(manifest.window, columns.len())).collect();
        Net { taps, ..fitted.net.clone() }
    };
    let inputs = || columns.iter().cycle().take(manifest.inputs());
    let graph = Checks {
        shift: inputs().map(|column| column.shift).collect(),
        gain: inputs().map(|column| column.gain).collect(),
        nets: checks.iter().zip(&manifest.checks).map(place).collect(),
    };
    ModelFile { manifest, graph: Graph::Checks(graph) }
}

/// The frames for which a switching rule's alarm is held: a little over the mean time between switches.
fn switch_hold(spec: &CheckSpec, columns: &Columns, scales: &TimeScales) -> u32 {
    let switches = spec.gated(columns, columns.known_rows.iter().copied()).into_iter().filter(|&gated| gated).count();
    let cycle = columns.known_rows.len() as f32 / switches.max(1) as f32;
    scales.max_switch_hold.min((SWITCH_HOLD_CYCLES * cycle) as u32)
}
