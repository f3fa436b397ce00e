//! Turns fitted checks into a model file.

use std::time::Duration;

use levee_onnx::checks::{Checks, Net};
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Accumulator, Check, Evidence, Gate, Manifest, Signal};

use super::columns::Columns;
use super::fitted::Fitted;
use crate::config::ModelKind;

/// An alarm stays open this long after its last failure, but for at least 1 frame and at most 10.
const OFF_DELAY: Duration = Duration::from_mins(30);

pub fn model_file(
    mut checks: Vec<(&Fitted, Accumulator)>,
    columns: &Columns,
    signals: &[Signal],
    period: Duration,
) -> ModelFile {
    checks.sort_by_key(|(check, _)| check.net.shape());
    let columns = &columns.columns;
    let in_own_units =
        |gate: Gate| Gate { above: gate.above / columns[gate.signal].gain + columns[gate.signal].shift, ..gate };
    let describe = |&(Fitted { recipe, .. }, rule): &(&Fitted, _)| Check {
        target: Some(recipe.target.signal),
        scale: columns[recipe.target.signal].gain.recip(),
        support: recipe.taps(),
        gate: recipe.gate.map(in_own_units),
        evidence: Evidence::Cumulative(rule),
    };
    let signals = signals.iter().zip(columns).map(|(signal, column)| Signal {
        min: column.range[0],
        max: column.range[1],
        ..signal.clone()
    });
    let described = checks.iter().map(describe).collect();
    let mut manifest = Manifest::new(ModelKind::Consistency.name(), signals.collect(), Some(period), described);
    manifest.alarm.off_delay = OFF_DELAY.div_duration_f32(period).clamp(1.0, 10.0) as u32;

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
