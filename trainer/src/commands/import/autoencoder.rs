//! An imported autoencoder alarms where it cannot reconstruct a frame.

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
    // Unscaled, the error of the signal with the largest numbers would drown all others.
    let error_scaling = args.scale.unwrap_or(Scale::Minmax).fit(&normal, width);
    let outputs = source.run(None, &normal[..width])?.len();
    ensure!(
        outputs == width,
        "it gives {} for {}, so it is no autoencoder",
        counted(outputs, "value"),
        counted(width, "input")
    );

    let mut file = model_file(source.autoencoder(scaling.as_ref(), &error_scaling.gain), &data, 1.0);
    let explained = explained_share(&file, &normal, &error_scaling)?;
    ensure!(explained > 0.0, "it reconstructs the data no better than each column's mean does: {MISMATCH}");
    let mut summary =
        vec![format!("autoencoder of {width} signals, which reconstructs {:.1}% of their variance", 100.0 * explained)];
    let unseen = autoencoder::normal_frames(&data.frames)?;
    summary.extend(autoencoder::calibrate(&mut file, &data.frames, &unseen, &config.autoencoder)?);
    Ok((Trained { file, summary }, data))
}

/// 1 for a perfect reconstruction, and 0 for one as good as each column's mean.
fn explained_share(file: &ModelFile, rows: &[f32], error_scaling: &Scaling) -> Result<f32> {
    let width = error_scaling.gain.len();
    let trial = columns::trial_rows(rows, width);
    let error: f32 = Model::new(file)?.runner()?.run(&trial)?.checks.iter().sum();
    let mean_error = error / (trial.len() / width) as f32;
    Ok(1.0 - mean_error / autoencoder::variance(&error_scaling.apply(&trial), width))
}
