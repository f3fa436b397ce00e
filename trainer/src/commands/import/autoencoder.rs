//! An imported autoencoder alarms where it cannot reconstruct a frame.

use anyhow::{Result, ensure};
use levee_history::{History, Label};
use levee_onnx::foreign::Source;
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
    let error_gain = args.scale.unwrap_or(Scale::Minmax).fit(&normal, width).gain;
    let outputs = source.run(None, &normal[..width])?.len();
    ensure!(outputs == width, "it gives {outputs} values for {width} inputs, so it is no autoencoder");

    let mut file = model_file(source.autoencoder(scaling.as_ref(), &error_gain), &data, 1.0);
    let explained = explained_share(&file, &normal, &error_gain)?;
    ensure!(explained > 0.0, "it reconstructs the data no better than each column's mean does: {MISMATCH}");
    let summary = vec![
        format!("autoencoder of {width} signals, which reconstructs {:.1}% of their variance", 100.0 * explained),
        autoencoder::calibrate(
            &mut file,
            &data.frames,
            &autoencoder::normal_frames(&data.frames)?,
            &config.autoencoder,
        )?,
    ];
    Ok((Trained { file, summary }, data))
}

/// 1 for a perfect reconstruction, and 0 for one as good as each column's mean.
fn explained_share(file: &ModelFile, rows: &[f32], error_gain: &[f32]) -> Result<f32> {
    let width = error_gain.len();
    let trial = columns::trial_rows(rows, width);
    let error: f32 = Model::new(file)?.runner()?.run(&trial)?.checks.iter().sum();
    let means = Scale::Standard.fit(&trial, width).shift;
    let deviations =
        trial.iter().zip(means.iter().zip(error_gain).cycle()).map(|(value, (mean, gain))| (value - mean) * gain);
    Ok(1.0 - error * width as f32 / deviations.map(|deviation| deviation * deviation).sum::<f32>())
}
