//! From a history and a config to a sealed model file. Each kind of model is given only its own settings.

use anyhow::{Result, ensure};
use levee_history::{Frames, History};
use levee_onnx::{ModelFile, sha256};
use levee_shared::Provenance;

use crate::config::Config;
use crate::models::{Hardening, ModelKind, Trained, TrainingSet, autoencoder, classifier, consistency};

const SELF_TESTS: usize = 3;

/// Reads the history in the form that the config's kind of model needs.
pub fn read(history: &History, config: &Config) -> Result<TrainingSet> {
    if config.model.is_classifier() {
        return classifier::prepare(&history.table()?, config.for_classifier());
    }
    let survey = history.survey()?;
    let frames = history.frames(&survey.signals, Some(survey.period))?;
    Ok(TrainingSet { signals: survey.signals, period: Some(survey.period), frames, ..TrainingSet::default() })
}

pub fn train(data: &TrainingSet, config: &Config) -> Result<Trained> {
    verify_hardening(config)?;
    let (hardening, seed) = (config.hardening(), config.seed);
    let trained = match config.model {
        ModelKind::Consistency => {
            consistency::train(data, consistency::Setup { settings: &config.consistency, hardening, seed })?
        }
        ModelKind::Autoencoder => autoencoder::train(data, &config.autoencoder, hardening, seed)?,
        ModelKind::Forest | ModelKind::Mlp | ModelKind::Lstm => classifier::train(data, config.for_classifier())?,
    };
    Ok(Trained { file: seal(trained.file, &data.frames, config)?, ..trained })
}

pub fn verify_hardening(config: &Config) -> Result<()> {
    let (fits, choices) = match (config.model, config.hardening()) {
        (ModelKind::Consistency, how) => (how == Hardening::Redundancy, "redundancy"),
        (ModelKind::Autoencoder, how) => {
            (matches!(how, Hardening::Adversarial | Hardening::Sensitivity), "adversarial, sensitivity")
        }
        (_, how) => (matches!(how, Hardening::Adversarial | Hardening::Gan), "adversarial, gan"),
    };
    let name = config.model.name();
    ensure!(fits || config.hardening() == Hardening::None, "the {name} model takes --harden {choices} or none");
    Ok(())
}

/// Adds the model's provenance, and self-tests on inputs that are evenly spaced through its data.
pub fn seal(mut file: ModelFile, frames: &Frames, config: &Config) -> Result<ModelFile> {
    file.manifest.provenance = Provenance {
        trainer: concat!("levee ", env!("CARGO_PKG_VERSION")).into(),
        data_sha256: sha256([pulp::bytemuck::cast_slice(&frames.values)]),
        config: toml::to_string(config)?,
        seed: config.seed,
    };
    file.manifest.self_tests.clear();
    let (signals, width) = (&file.manifest.signals, file.manifest.inputs());
    let input_from = |start: usize| -> Vec<f32> {
        let values = frames.values.iter().cycle().skip(start * frames.width).zip(signals.iter().cycle());
        values.map(|(&value, signal)| if value.is_nan() { signal.min } else { value }).take(width).collect()
    };
    let inputs: Vec<_> = (0..SELF_TESTS).map(|test| input_from(test * frames.len() / SELF_TESTS)).collect();
    file.with_self_tests(inputs.iter().map(Vec::as_slice))
}
