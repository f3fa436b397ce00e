//! Imports a classifier, which by default alarms when the probability of an attack is above one half.

use anyhow::{Context, Result, ensure};
use levee_history::{History, Label, counted};
use levee_onnx::foreign::{ScoreLayout, Source};
use levee_onnx::{Graph, Model};

use super::{Args, MISMATCH, columns, model_file};
use crate::config::Config;
use crate::models::{Trained, TrainingSet, autoencoder, classifier};

const NORMAL_CLASSES: [&str; 3] = ["normal", "benign", "0"];
const PROBABILITY_TOLERANCE: f32 = 1e-3;

pub(super) fn import(source: &Source, history: &History, args: &Args, _: &Config) -> Result<(Trained, TrainingSet)> {
    ensure!(history.has_labels(), "a classifier is verified on labelled rows; name the label column with --label");
    let width = source.inputs();
    let data = columns::read(history, columns::of_table(history)?, &args.columns, width, None)?;
    let has_both = [Label::Normal, Label::Attack].iter().all(|label| data.frames.labels.contains(label));
    ensure!(has_both, "a classifier is verified on normal rows and attacks, and the data does not have both");
    let rows = columns::complete_rows(&data, |_| true)?;
    let scaling = args.scale.map(|scale| scale.fit(&rows, width));

    let sample = columns::sample_rows(&rows, width);
    let outputs = source.run(scaling.as_ref(), &sample)?;
    let columns = outputs.len() / (sample.len() / width);
    let normal_class = normal_class(source.classes(), columns.max(2), args.normal_class.as_deref())?;
    let scores = ScoreLayout { columns, are_logits: !outputs.chunks(columns).all(are_probabilities), normal_class };
    let mut file = model_file(source.classifier(scaling.as_ref(), scores), &data, 0.5);
    if args.best_f1 {
        autoencoder::set_best_f1_threshold(&mut file, &data.frames)?;
    }
    let counts = classifier::measure(&Model::new(&file)?, &data.frames)?;
    ensure!(
        counts.balanced_accuracy() >= classifier::CHANCE_LEVEL,
        "its balanced accuracy on the data is only {:.2}: {MISMATCH}; if its classes are the other way round, pass \
         --normal-class; if attacks are too rare for a threshold of 0.5, pass --best-f1",
        counts.balanced_accuracy()
    );
    let form = match file.graph {
        Graph::Forest(_) => "a random forest",
        _ if scores.are_logits => "giving logits",
        _ => "giving probabilities",
    };
    let summary = vec![
        format!("classifier of {}, {form}", counted(width, "column")),
        format!("alarms above a probability of attack of {:.3}", file.manifest.checks[0].evidence.threshold()),
        format!("on this data: recall {:.3}, false positive rate {:.4}", counts.recall(), counts.false_positive_rate()),
    ];
    Ok((Trained { file, summary }, data))
}

fn are_probabilities(scores: &[f32]) -> bool {
    let add_up = scores.len() == 1 || (scores.iter().sum::<f32>() - 1.0).abs() < PROBABILITY_TOLERANCE;
    add_up && scores.iter().all(|score| (-PROBABILITY_TOLERANCE..=1.0 + PROBABILITY_TOLERANCE).contains(score))
}

/// The index of the normal class. If the file does not name the classes, their numbers serve as names.
fn normal_class(names: &[String], classes: usize, wanted: Option<&str>) -> Result<usize> {
    let names =
        if names.len() == classes { names.to_vec() } else { (0..classes).map(|class| class.to_string()).collect() };
    let position = |wanted: &str| names.iter().position(|name| name.eq_ignore_ascii_case(wanted));
    let found = wanted.map_or_else(|| NORMAL_CLASSES.into_iter().find_map(position), position);
    found.with_context(|| {
        format!("say which of its classes {:?} is normal with --normal-class", &names[..classes.min(50)])
    })
}
