//! `levee import`: wraps and calibrates a model that was trained elsewhere.

mod autoencoder;
mod classifier;
mod columns;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use levee_history::{History, Options};
use levee_onnx::foreign::Source;
use levee_onnx::network::Scaling;
use levee_onnx::{Graph, ModelFile, read_verified};
use levee_protocol::write_atomically;
use levee_shared::{Check, Manifest};

use crate::config::Config;
use crate::models::autoencoder::Threshold;
use crate::models::budget::Budget;
use crate::models::{Trained, TrainingSet};
use crate::{outputs, training};

#[derive(clap::Args)]
pub struct Args {
    /// An ONNX autoencoder or classifier, as PyTorch or skl2onnx exports it
    model: PathBuf,

    /// History to calibrate on: normal running for an autoencoder, labelled rows for a classifier
    #[arg(required = true)]
    data: Vec<PathBuf>,

    /// Where to write the Levee model
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,

    /// What the model is [default: an autoencoder if it gives a value for each input]
    #[arg(long)]
    kind: Option<ImportKind>,

    /// The model's inputs, in its order [default: the data's columns, without time and label]
    #[arg(long, value_name = "COLUMN,...", value_delimiter = ',')]
    columns: Vec<String>,

    /// The scaling that was applied outside the model. It is fitted to DATA, so give the training data
    #[arg(long, value_name = "HOW")]
    scale: Option<Scale>,

    /// An autoencoder's budget of false alarms
    #[arg(long, value_name = "RATE", default_value_t)]
    false_alarms: Budget,

    /// The name or number of a classifier's normal class; all others are attacks [default: normal, benign or 0]
    #[arg(long, value_name = "CLASS", allow_negative_numbers = true)]
    normal_class: Option<String>,

    /// Move the threshold to where F1 is highest on the labelled DATA
    #[arg(long, conflicts_with = "false_alarms")]
    best_f1: bool,

    #[command(flatten)]
    history: Options,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum ImportKind {
    Autoencoder,
    Classifier,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Scale {
    /// Each column from 0 to 1, as by MinMaxScaler
    Minmax,
    /// Each column to a mean of 0 and a deviation of 1, as by StandardScaler
    Standard,
}

pub fn run(args: Args) -> Result<()> {
    outputs::verify([&args.output], args.data.iter().chain([&args.model]).chain(&args.history.labels))?;
    let context = || format!("cannot import {}", args.model.display());
    let (source, guess) = read(&args).with_context(context)?;
    let mut config = Config::default();
    let kind = args.kind.unwrap_or(guess);
    let history =
        History::open(&args.data, &config.merge(&args.history).as_records_if(matches!(kind, ImportKind::Classifier)))?;
    config.autoencoder.false_alarms = args.false_alarms;
    config.autoencoder.threshold = if args.best_f1 { Threshold::BestF1 } else { Threshold::Budget };
    let import = match kind {
        ImportKind::Autoencoder => autoencoder::import,
        ImportKind::Classifier => classifier::import,
    };
    let (Trained { file, summary }, data) = import(&source, &history, &args, &config).with_context(context)?;
    history.refuse_unmatched_flags(&args.history)?;
    write_atomically(&args.output, &training::seal(file, &data.frames, &config)?.to_bytes()?)?;
    Ok(writeln!(io::stdout(), "{}\nwrote {}", summary.join("\n"), args.output.display())?)
}

/// Parses the model and guesses its kind. Running it once refuses an unsupported model before any data is read.
fn read(args: &Args) -> Result<(Source, ImportKind)> {
    let source = Source::parse(&read_verified(&args.model, None)?)?;
    let outputs = source.run(None, &vec![0.0; source.inputs()])?.len();
    let reconstructs = outputs == source.inputs() && source.classes().is_empty();
    Ok((source, if reconstructs { ImportKind::Autoencoder } else { ImportKind::Classifier }))
}

impl Scale {
    fn fit(self, rows: &[f32], width: usize) -> Scaling {
        match self {
            Self::Minmax => Scaling::min_max(rows, vec![false; width]),
            Self::Standard => Scaling::standard(rows, vec![false; width]),
        }
    }
}

fn model_file(graph: Graph, data: &TrainingSet, threshold: f32) -> ModelFile {
    let checks = vec![Check::over_all(data.signals.len(), threshold)];
    ModelFile { manifest: Manifest::new("imported", data.signals.clone(), data.period, checks), graph }
}

/// Advice for when a model performs no better than chance on the data.
const MISMATCH: &str =
    "if its inputs were scaled outside it, pass --scale; if they are in another order, pass --columns";
