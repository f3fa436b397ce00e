//! Imports an autoencoder, which alarms when its reconstruction error is high.

use anyhow::{Result, ensure};
use levee_history::{History, Label, counted};
use levee_onnx::foreign::Source;
use levee_onnx::network::Scaling;
use levee_onnx::{Model, ModelFile};

use super::{Args, MISMATCH, Scale, columns, model_file};
use crate::config::Config;
use crate::models::{Trained, TrainingSet, autoencoder};

pub(super) fn import(
    source: &Source,
    history: &History,
    args: &Args,
    config: &Config,
) -> Result<(Trained, TrainingSet)> {
    let (survey, width) = (history.survey()?, source.inputs());
    let data = columns::read(history, survey.signals, &args.columns, width, Some(survey.period))?;
    let normal = columns::complete_rows(&data, |label| label != Label::Attack)?;
    let scaling = args.scale.map(|scale| scale.fit(&normal, width));
    // Without scaling, the signal with the largest values would dominate the error.
    let error_scaling = args.scale.unwrap_or(Scale::Minmax).fit(&normal, width);
    let outputs = source.run(None, &normal[..width])?.len();
    let (values, inputs) = (counted(outputs, "value"), counted(width, "input"));
    ensure!(outputs == width, "it gives {values} for {inputs}, so it is no autoencoder");

    let mut file = model_file(source.autoencoder(scaling.as_ref(), &error_scaling.gain), &data, 1.0);
    let explained = explained_share(&file, &normal, &error_scaling)?;
    ensure!(explained > 0.0, "it reconstructs the data no better than each column's mean does: {MISMATCH}");
    let mut summary =
        vec![format!("autoencoder of {width} signals, which reconstructs {:.1}% of their variance", 100.0 * explained)];
    let unseen = autoencoder::normal_frames(&data.frames)?;
    summary.extend(autoencoder::calibrate(&mut file, &data.frames, &unseen, &config.autoencoder)?);
    Ok((Trained { file, summary }, data))
}

/// R²: 1 for a perfect reconstruction, and 0 for one that is no better than each column's mean.
fn explained_share(file: &ModelFile, rows: &[f32], error_scaling: &Scaling) -> Result<f32> {
    let width = error_scaling.gain.len();
    let sample = columns::sample_rows(rows, width);
    let error: f32 = Model::new(file)?.runner()?.run(&sample)?.checks.iter().sum();
    let mean_error = error / (sample.len() / width) as f32;
    Ok(1.0 - mean_error / autoencoder::variance(&error_scaling.apply(&sample), width))
}
