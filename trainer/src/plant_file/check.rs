//! Turns a constraint into a check of the model, so that it is signed, certified and attacked with the others.
//!
//! The check's residual is `Σ sign · (x − μ) / σ`, with training means `μ` and the target's standard deviation `σ`.

use anyhow::{Result, bail};
use levee_onnx::checks::Net;
use levee_onnx::{Graph, ModelFile};
use levee_shared::tuning::MAX_CUSUM_STEP;
use levee_shared::{Band, Check, Cusum, Drift, Evidence, Form, Gate, Priority, Rule, Tap, When};

use super::rule::Constraint;

/// In standard deviations of the target: beyond any value that a frame can carry.
const UNBOUNDED: f32 = 1e18;
/// In standard deviations of the target: the excess that gives the largest CUSUM step. It is well above rounding.
const FULL_BREACH: f32 = 1e-3;

pub fn add(constraint: &Constraint, file: &mut ModelFile) -> Result<()> {
    let ModelFile { manifest, graph: Graph::Checks(graph) } = file else {
        bail!("only the consistency model can hold limits and rules")
    };
    let Constraint { text, terms, bounds, condition } = constraint;
    let mut support: Vec<_> =
        terms.iter().map(|term| term.0).chain(condition.map(|it| it.signal)).map(Tap::now).collect();
    support.sort_unstable();
    support.dedup();
    let position = |signal| Tap::now(signal).position(manifest.window, manifest.signals.len());
    let (target, gain) = (terms[0].0, graph.gain[position(terms[0].0)]);

    let sign = |signal| terms.iter().find(|term| term.0 == signal).map_or(0.0, |term| term.1);
    let linear = support.iter().map(|tap| sign(tap.signal) * gain / graph.gain[position(tap.signal)]).collect();
    let mean: f32 = terms.iter().map(|&(signal, sign)| sign * graph.shift[position(signal)]).sum();
    let [low, high] = bounds.map(|bound| ((bound - mean) * gain).clamp(-UNBOUNDED, UNBOUNDED));
    let edges = [low - FULL_BREACH, high + FULL_BREACH];
    let inset = 1_f32.min((edges[1] - edges[0]) / 2.0);
    let centre = 0_f32.max(edges[0] + inset).min(edges[1] - inset);
    let bounded = Band { centre, edges, gains: [MAX_CUSUM_STEP / FULL_BREACH; 2] };
    let unbounded = Band { edges: [-UNBOUNDED, UNBOUNDED], ..bounded };
    // Signals are sampled at slightly different moments, so a rule between them waits for a second frame.
    let frames = if support.len() > 1 { 2.0 } else { 1.0 };
    let rule = Cusum {
        bands: match condition {
            None => [bounded; 2],
            Some(condition) if condition.is_above => [unbounded, bounded],
            Some(_) => [bounded, unbounded],
        },
        threshold: MAX_CUSUM_STEP * (frames - 0.5),
        outlier_limit: f32::MAX,
        outlier_step: MAX_CUSUM_STEP,
        usual: 0.0,
        smoothing: 0.0,
        ewma_limit: 1.0,
        drift: Drift::default(),
    };
    let taps = support.iter().map(|tap| position(tap.signal)).collect();
    graph.nets.push(Net { taps, linear, bias: 0.0, hidden: None });
    let priority = manifest.signals[target].about.priority.unwrap_or(Priority::High);
    manifest.checks.push(Check {
        form: Form::Rule,
        target: Some(target),
        scale: gain.recip(),
        support,
        gate: condition.map(|it| Gate { signal: it.signal, above: it.threshold, when: When::On }),
        evidence: Evidence::Cumulative(rule),
        patience: None,
        hold: None,
        rule: Some(Rule { text: text.clone(), priority }),
    });
    Ok(())
}
