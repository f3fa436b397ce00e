//! `levee train` for a classifier, and what it tells the user.

use anyhow::{Result, ensure};
use levee_history::{Frames, Label, counted};
use levee_onnx::Model;

use super::{CHANCE_LEVEL, Codebook, LabelFilter, Setup, Split, SuspectRow, fit, hosts, measure, rows_of, suspects};
use crate::metrics::Confusion;
use crate::models::{Trained, TrainingSet};

/// In rows. More would cost training rows, and hardly make the figures more precise.
const MAX_HELD_OUT: f64 = 20_000.0;
const MIN_MEASURED: usize = 20;
const SUSPECTS_NAMED: usize = 10;

pub fn train(data: &TrainingSet, setup: Setup<'_>) -> Result<Trained> {
    let settings = setup.settings;
    settings.validate()?;
    ensure!(
        !data.frames.values.iter().any(|value| value.is_nan()),
        "a classifier cannot learn from rows with missing values"
    );
    let share = settings.held_out.min(MAX_HELD_OUT / data.frames.len() as f64);
    let split = Split::keeping_frequent_rows(&data.frames, share, setup.seed);
    let [mut training, mut held_out] =
        [&split.training, &split.test].map(|rows| data.frames.select(rows.iter().copied()));
    let mut summary = vec![describe_rows(&data.frames, &training)];
    if let Some(poison) = settings.poison {
        let rows = counted(poison.apply(&data.signals, &mut training, setup.seed).len(), "row");
        summary.push(format!("poisoned on purpose: {rows} with {}", poison.method.describe()));
    }
    let codebook = Codebook::fit(&data.signals, &mut training, settings.encoding);
    codebook.apply(&mut held_out);
    if settings.drop_suspects {
        let suspects = drop_suspects(&mut training, &held_out, &split, setup.seed)?;
        settings.suspects_file.as_ref().map_or(Ok(()), |path| suspects::write(&suspects, path))?;
        summary.push(describe_suspects(&suspects));
    }
    let file = fit(&codebook.signals, &training, setup)?;
    if settings.held_out > 0.0 {
        if !data.hosts.is_empty() {
            log::info!("Training on each half of the hosts, to measure the model on the other half");
            summary.push(describe_hosts(&hosts::cross_validate(data, setup)?));
        }
        summary.extend(describe_figures(&measure(&Model::new(&file)?, &held_out)?));
    }
    Ok(Trained { file, summary })
}

/// Returns the suspects of both parts, numbered as rows of the whole table. Those held out are still measured on.
fn drop_suspects(training: &mut Frames, held_out: &Frames, split: &Split, seed: u64) -> Result<Vec<SuspectRow>> {
    let (filter, dropped) = LabelFilter::purge(training, seed)?;
    let mut suspects = Vec::new();
    for (found, rows) in [(dropped, &split.training), (filter.review(held_out), &split.test)] {
        suspects.extend(found.into_iter().map(|suspect| SuspectRow { row: rows[suspect.row], ..suspect }));
    }
    suspects.sort_by_key(|suspect| suspect.row);
    Ok(suspects)
}

fn describe_rows(all: &Frames, training: &Frames) -> String {
    let unlabelled = match rows_of(all, Label::Unknown) {
        0 => String::new(),
        rows => format!("; left out {} without a label", counted(rows, "row")),
    };
    let (normal, attacks) =
        (counted(rows_of(training, Label::Normal), "normal row"), counted(rows_of(training, Label::Attack), "attack"));
    format!("learned from {} of {normal} and {attacks}{unlabelled}", counted(all.width, "column"))
}

fn describe_suspects(suspects: &[SuspectRow]) -> String {
    let mut named: Vec<_> = suspects.iter().take(SUSPECTS_NAMED).map(|suspect| (suspect.row + 1).to_string()).collect();
    if suspects.len() > SUSPECTS_NAMED {
        named.push("... (classifier.suspects_file lists them all)".into());
    }
    if suspects.is_empty() {
        return "no row's label is suspect".into();
    }
    let rows = counted(suspects.len(), "suspect row");
    format!("left out {rows}, with a label that similar rows contradict: {}", named.join(", "))
}

fn describe_hosts(counts: &Confusion) -> String {
    let rate = |name: &str, rate: f64, rows: usize, class: &str| match rows {
        0 => format!("{name} unknown, since too few hosts have {class}s"),
        _ => format!("{name} {rate:.4} on {}", counted(rows, class)),
    };
    format!(
        "on hosts that it has not seen, which is what to expect in service: {}, {}",
        rate("false positive rate", counts.false_positive_rate(), counts.normals(), "normal row"),
        rate("recall", counts.recall(), counts.attacks(), "attack")
    )
}

fn describe_figures(counts: &Confusion) -> Vec<String> {
    let (normal, attacks) = (counts.normals(), counts.attacks());
    if normal == 0 || attacks == 0 || normal + attacks < MIN_MEASURED {
        return vec!["too few distinct rows to measure the model on; use `levee evaluate` with other data".into()];
    }
    let mut lines = vec![format!(
        "on {} held-out rows, none a copy of a training row: accuracy {:.4}, macro F1 {:.4}, recall {:.4}, \
         false positive rate {:.4} (always answering the commoner class: accuracy {:.4})",
        normal + attacks,
        counts.accuracy(),
        counts.macro_f1(),
        counts.recall(),
        counts.false_positive_rate(),
        crate::metrics::share(normal.max(attacks), normal + attacks)
    )];
    if counts.balanced_accuracy() < CHANCE_LEVEL {
        lines.push("that is little better than chance; check the labels, the columns left out and the settings".into());
    }
    lines
}
