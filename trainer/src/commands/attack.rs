//! `levee attack`: how much of a model's recall is left against an attacker who knows it.

mod findings;
mod page;
mod scenario;

use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::slice;

use anyhow::{Result, ensure};
use levee_history::{Frames, History, Label, Options};
use levee_onnx::{Model, ModelFile};
use rand::SeedableRng;
use rand::rngs::StdRng;
use rand::seq::index;

use crate::attack::ScoredRecording;
use crate::attack::rows::Method;
use crate::outputs;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,

    /// Data with labelled attacks
    data: PathBuf,

    /// How many signals the attacker controls: a number or `all` [default: 1,2,5,10,all; for flows, all]
    #[arg(long, value_name = "K,...", value_delimiter = ',', value_parser = count)]
    signals: Vec<usize>,

    /// The very signals that the attacker controls, such as one PLC's; or a group of the plant file
    #[arg(long, value_name = "SIGNAL,...", value_delimiter = ',', conflicts_with = "signals")]
    group: Vec<String>,

    /// How the attacker searches
    #[arg(long, value_name = "NAME", value_enum, default_value_t)]
    method: Method,

    /// What may be added to a flow, where 1 is 100% or 1,000 bytes, 10 packets and 10 s [default: 0.01,0.1,0.5,1]
    #[arg(long, value_name = "SCALE,...", value_delimiter = ',', value_parser = scale)]
    budget: Vec<f32>,

    /// A TOML file that says what a budget of 1 is, and which columns are the sender's
    #[arg(long, value_name = "FILE")]
    limits: Option<PathBuf>,

    /// Move each number by at most this share of its range, and leave states alone [default: any value of the range]
    #[arg(long, value_name = "SHARE", value_parser = share, conflicts_with_all = ["budget", "limits"])]
    reach: Option<f32>,

    /// Attack only this many of a classifier's attack rows, picked at random
    #[arg(long, value_name = "ROWS", conflicts_with = "write")]
    sample: Option<NonZeroUsize>,

    /// The same seed gives the same results
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    /// Save the data as the strongest of the attackers would send it
    #[arg(long, value_name = "FILE.csv")]
    write: Option<PathBuf>,

    /// Print the results as JSON
    #[arg(long)]
    json: bool,

    /// Write the results as a page with charts
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    history: Options,
}

fn count(text: &str) -> Result<usize, &'static str> {
    let number = || text.parse().ok().filter(|&count| count > 0).ok_or("write a number of signals from 1, or `all`");
    if text == "all" { Ok(usize::MAX) } else { number() }
}

fn scale(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|scale| (0.0..=1e6).contains(scale)).ok_or("write a number from 0 to a million")
}

fn share(text: &str) -> Result<f32, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1")
}

pub fn run(args: Args) -> Result<()> {
    let inputs = [&args.model, &args.data].into_iter().chain(&args.limits).chain(&args.history.labels);
    outputs::verify(args.write.iter().chain(&args.report), inputs)?;
    args.report.iter().try_for_each(outputs::verify_page)?;
    let file = ModelFile::read(&args.model, None)?;
    let (signals, period) = (&file.manifest.signals, file.manifest.period);
    let options = args.history.as_records_if(file.manifest.is_classifier());
    let history = History::open(slice::from_ref(&args.data), &options)?;
    ensure!(history.has_labels(), "{} has no labels; name their column with --label", args.data.display());
    let mut frames = history.frames(signals, period)?;
    ensure!(frames.labels.contains(&Label::Attack), "{} has no attack rows to hide", args.data.display());
    if let Some(rows) = args.sample {
        ensure!(file.manifest.is_classifier(), "--sample is for classifiers; this model's frames follow one another");
        frames = sample(&frames, rows.get(), args.seed);
    }

    let model = Model::new(&file)?;
    let before = ScoredRecording::new(&model, frames)?;
    ensure!(
        before.recall() > 0.0,
        "the model detects none of the attack rows in {} by a new alarm, so there is nothing to hide",
        args.data.display()
    );
    let (findings, concealed) = scenario::run(&args, &file, &model, &before)?;

    if let Some(path) = &args.write {
        history.rewrite(signals, period, &before.frames, &concealed, path)?;
        let written = History::open(slice::from_ref(path), &options)?.frames(signals, period)?;
        log::info!(
            "wrote {}, on which recall is {:.3}",
            path.display(),
            ScoredRecording::new(&model, written)?.recall()
        );
    }
    if let Some(path) = &args.report {
        page::write(path, &findings)?;
    }
    let text = if args.json { serde_json::to_string_pretty(&findings)? + "\n" } else { findings.to_string() };
    Ok(io::stdout().write_all(text.as_bytes())?)
}

/// `count` of the attack rows, and all the others.
fn sample(frames: &Frames, count: usize, seed: u64) -> Frames {
    let (attacks, mut kept): (Vec<_>, Vec<_>) = (0..frames.len()).partition(|&row| frames.labels[row] == Label::Attack);
    let picks = index::sample(&mut StdRng::seed_from_u64(seed), attacks.len(), count.min(attacks.len()));
    kept.extend(picks.into_iter().map(|pick| attacks[pick]));
    kept.sort_unstable();
    frames.select(kept)
}
