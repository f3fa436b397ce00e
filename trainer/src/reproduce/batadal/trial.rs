//! One model with one seed: trained, measured and attacked.

use anyhow::Result;
use levee_onnx::{Model, ModelFile};
use levee_shared::Time;
use serde::Serialize;

use super::protocol::{Data, Protocol, Variant};
use crate::attack::rows::{Campaign, Limits, Method, Plan};
use crate::attack::{AttackResult, ScoredRecording};
use crate::config::Config;
use crate::metrics::share;
use crate::models::{ModelKind, autoencoder};
use crate::training;

#[derive(Debug, Serialize)]
pub struct Trial {
    pub model: String,
    pub seed: u64,
    /// On the test set, with the threshold of best F1 on the other labelled set.
    pub f1: f64,
    /// With the threshold of best F1 on the test set itself, and with one set from normal data alone.
    pub f1_tuned_on_test: f64,
    pub f1_without_labels: f64,
    pub recall: f64,
    /// The paper's attack, at each of [`Protocol::features`].
    pub paper: Vec<Evasion>,
    /// Levee's attack within the plant's limits, at each of [`Protocol::signals`].
    pub default: Vec<Evasion>,
    pub duel: AttackComparison,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<FirstSeedDetail>,
}

#[derive(Debug, Serialize)]
pub struct Evasion {
    pub signals: usize,
    /// The share of all attack rows that are still detected: the paper's failed attacks.
    pub recall: f64,
    pub hidden: usize,
    pub detected: usize,
    pub hardness: Option<f64>,
    pub median_hardness: Option<f64>,
}

/// The paper's attack against Levee's default one, both with every feature and no limits.
#[derive(Debug, Serialize)]
pub struct AttackComparison {
    /// Shares of the detected rows.
    pub paper_hides: f64,
    pub default_hides: f64,
    /// Over the rows that both hide.
    pub paper_hardness: f64,
    pub default_hardness: f64,
    pub default_is_smaller: f64,
}

#[derive(Debug, Serialize)]
pub struct FirstSeedDetail {
    /// Each method within the plant's limits, at each of [`Protocol::signals`].
    pub methods: Vec<(Method, Vec<Evasion>)>,
    pub threshold: f32,
    pub times: Vec<Time>,
    pub attacks: Vec<(Time, Time)>,
    /// Reconstruction errors of the test set, as recorded and after the paper's attack on every feature.
    pub errors: Vec<Option<f32>>,
    pub attacked_errors: Vec<Option<f32>>,
}

impl Trial {
    pub fn run(protocol: &Protocol, data: &Data, variant: &Variant, seed: u64) -> Result<Self> {
        let (model, harden, autoencoder) = (ModelKind::Autoencoder, Some(variant.harden), protocol.autoencoder.clone());
        let mut file =
            training::train(&data.training, &Config { model, harden, seed, autoencoder, ..Config::default() })?.file;
        let f1_without_labels = ScoredRecording::new(&Model::new(&file)?, data.test.clone())?.metrics.counts.f1();
        let f1_tuned_on_test = autoencoder::set_best_f1_threshold(&mut file, &data.test)?;
        autoencoder::set_best_f1_threshold(&mut file, &data.threshold)?;

        let campaign = Campaign::new(&file, data.test.clone())?;
        let (unbounded, in_range) =
            (Limits::unbounded(&file.manifest.signals), Limits::in_range(&file.manifest.signals));
        let plan = |method| Plan { method, seed, sign_steps: protocol.attack };
        let features: Vec<_> = protocol.features.iter().rev().copied().collect();
        let mut paper = campaign.by_signals(&unbounded, &features, &plan(Method::Paper))?;
        paper.reverse();
        let unlimited = campaign.by_signals(&unbounded, &protocol.features[..1], &plan(Method::Default))?;
        let limited = |method| {
            anyhow::Ok(evasions(&protocol.signals, &campaign.by_signals(&in_range, &protocol.signals, &plan(method))?))
        };
        let detail = || {
            let methods =
                [Method::Paper, Method::BlackBox, Method::WhiteBox].map(|method| Ok((method, limited(method)?)));
            let attacked = campaign.best_efforts(&unbounded, &plan(Method::Paper))?;
            let methods = methods.into_iter().collect::<Result<_>>()?;
            anyhow::Ok(FirstSeedDetail::new(&file, &campaign.before, &attacked, methods))
        };
        Ok(Self {
            model: variant.name.clone(),
            seed,
            f1: campaign.before.metrics.counts.f1(),
            f1_tuned_on_test,
            f1_without_labels,
            recall: campaign.before.recall(),
            duel: AttackComparison::new(&paper[0], &unlimited[0]),
            paper: evasions(&protocol.features, &paper),
            default: limited(Method::Default)?,
            detail: (seed == 0).then(detail).transpose()?,
        })
    }
}

fn evasions(counts: &[usize], outcomes: &[AttackResult]) -> Vec<Evasion> {
    let evasion = |(&signals, outcome): (&usize, &AttackResult)| {
        let AttackResult { recall, hidden, detected, .. } = *outcome;
        let (hardness, median_hardness) = (outcome.hardness(), outcome.median_hardness());
        Evasion { signals, recall, hidden, detected, hardness, median_hardness }
    };
    counts.iter().zip(outcomes).map(evasion).collect()
}

impl AttackComparison {
    fn new(paper: &AttackResult, default: &AttackResult) -> Self {
        let in_both = |&(frame, theirs): &(usize, f32)| {
            let ours = default.distances.binary_search_by_key(&frame, |&(frame, _)| frame).ok()?;
            Some((f64::from(theirs), f64::from(default.distances[ours].1)))
        };
        let (theirs, ours): (Vec<_>, Vec<_>) = paper.distances.iter().filter_map(in_both).unzip();
        let mean = |distances: &[f64]| distances.iter().sum::<f64>() / distances.len() as f64;
        let smaller = ours.iter().zip(&theirs).filter(|(ours, theirs)| ours < theirs).count();
        Self {
            paper_hides: share(paper.hidden, paper.detected),
            default_hides: share(default.hidden, default.detected),
            paper_hardness: mean(&theirs),
            default_hardness: mean(&ours),
            default_is_smaller: share(smaller, ours.len()),
        }
    }
}

impl FirstSeedDetail {
    fn new(
        file: &ModelFile,
        before: &ScoredRecording,
        attacked: &ScoredRecording,
        methods: Vec<(Method, Vec<Evasion>)>,
    ) -> Self {
        let threshold = file.manifest.checks[0].evidence.threshold();
        let errors = |judged: &ScoredRecording| {
            judged.run.scores.iter().map(|score| score.map(|score| score * threshold)).collect()
        };
        let times = before.frames.times.clone();
        let attacks =
            before.frames.episodes().iter().map(|attack| (times[attack.start], times[attack.end - 1])).collect();
        Self { methods, threshold, times, attacks, errors: errors(before), attacked_errors: errors(attacked) }
    }
}
