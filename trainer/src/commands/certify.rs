//! `levee certify`: how many signals it provably takes to hide each labelled attack.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use levee_history::{Frames, History, Options};
use levee_onnx::Model;
use levee_shared::Time;
use levee_shared::words::spreadsheet_safe;
use rayon::prelude::*;
use serde::Serialize;

use crate::certificate::{Failures, MAX_CERTIFIED};
use crate::metrics::share;
use crate::outputs;
use crate::report::Table;

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,

    /// History with labelled attacks
    #[arg(required = true)]
    data: Vec<PathBuf>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Also write the certificate of each attack frame
    #[arg(long, value_name = "FILE.csv")]
    frames: Option<PathBuf>,

    #[command(flatten)]
    history: Options,
}

#[derive(Serialize)]
struct Certificate<'a> {
    /// The share of attack frames in an alarm that was not open already.
    recall: f64,
    /// The share of normal frames in alarm.
    in_alarm: f64,
    /// For each k, the share of attack frames that no k signals can hide.
    certified_recall: BTreeMap<usize, f64>,
    /// For each k, the attacks that no k signals can hide from start to end.
    certified_attacks: BTreeMap<usize, usize>,
    /// What is certified if one group of the plant file is taken over.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    groups: BTreeMap<&'a str, GroupProof>,
    episodes: Vec<Proof<'a>>,
}

#[derive(Serialize)]
struct GroupProof {
    certified_recall: f64,
    certified_attacks: usize,
}

/// The certificate of an episode, or of one frame.
#[derive(Serialize)]
struct Proof<'a> {
    start: Time,
    end: Time,
    /// No fewer signals can hide it.
    signals_needed: usize,
    /// A hitting set of that size, unless it is too large to search for.
    cheapest: Option<Vec<&'a str>>,
}

pub fn run(args: Args) -> Result<()> {
    outputs::verify(&args.frames, args.data.iter().chain([&args.model]).chain(&args.history.labels))?;
    let model = Model::load(&args.model, None)?;
    let manifest = model.manifest();
    let frames = History::open(&args.data, &args.history.as_records_if(manifest.is_classifier()))?
        .frames(&manifest.signals, manifest.period)?;
    let episodes = frames.episodes();
    ensure!(!episodes.is_empty(), "the data has no labelled attack to certify; pass --label COLUMN or --labels FILE");
    if manifest.checks.len() == 1 {
        log::warn!(
            "this {} model has a single check, which any one signal touches, so nothing can be certified",
            manifest.kind
        );
    }
    let failures = Failures::new(&model, &frames)?;
    let prove = |span| prove(&model, &frames, &failures, span);
    let by_frame: Vec<_> = episodes.par_iter().flat_map(Range::clone).map(|frame| prove(frame..frame + 1)).collect();
    let prove_group = |signals: &[usize]| {
        let is_certified = |frame: &usize| failures.is_certified(*frame, signals);
        let frames: Vec<_> = episodes.iter().map(|episode| episode.clone().filter(is_certified).count()).collect();
        let certified_recall = share(frames.iter().sum(), by_frame.len());
        GroupProof { certified_recall, certified_attacks: frames.iter().filter(|&&count| count > 0).count() }
    };
    let groups = manifest.groups.iter().map(|(name, signals)| (name.as_str(), prove_group(signals))).collect();
    let by_episode: Vec<_> = episodes.into_par_iter().map(prove).collect();

    let withstanding = |proofs: &[Proof<'_>], k| proofs.iter().filter(|proof| proof.signals_needed > k).count();
    let recall = |k| withstanding(&by_frame, k) as f64 / by_frame.len() as f64;
    let sizes = 1..=MAX_CERTIFIED.min(manifest.signals.len());
    let certificate = Certificate {
        recall: recall(0),
        in_alarm: failures.normal_time_in_alarm(),
        certified_recall: sizes.clone().map(|k| (k, recall(k))).collect(),
        certified_attacks: sizes.map(|k| (k, withstanding(&by_episode, k))).collect(),
        groups,
        episodes: by_episode,
    };
    if let Some(path) = &args.frames {
        write_frames(path, &by_frame).with_context(|| format!("cannot write {}", path.display()))?;
    }
    let text = if args.json { serde_json::to_string_pretty(&certificate)? } else { certificate.text() };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn prove<'a>(model: &'a Model, frames: &Frames, failures: &Failures, span: Range<usize>) -> Proof<'a> {
    let names = |signals: Vec<usize>| {
        signals.into_iter().map(|signal| model.manifest().signals[signal].name.as_str()).collect()
    };
    let cheapest: Option<Vec<_>> = failures.cheapest(span.clone()).map(names);
    let signals_needed = cheapest.as_ref().map_or(MAX_CERTIFIED + 1, Vec::len);
    Proof { start: frames.times[span.start], end: frames.times[span.end - 1], signals_needed, cheapest }
}

fn write_frames(path: &Path, proofs: &[Proof<'_>]) -> Result<()> {
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(["time", "signals_needed", "cheapest"])?;
    for proof in proofs {
        let names = proof.cheapest.as_deref().unwrap_or_default().join(";");
        let (time, needed) = (proof.start.to_string(), proof.signals_needed.to_string());
        writer.write_record([time.as_str(), needed.as_str(), &*spreadsheet_safe(&names)])?;
    }
    Ok(writer.flush()?)
}

impl Certificate<'_> {
    fn text(&self) -> String {
        let mut curve = Table::new(["Signals held", "Certified recall", "Attacks certain to be caught"]);
        for (k, recall) in &self.certified_recall {
            let caught = format!("{} of {}", self.certified_attacks[k], self.episodes.len());
            curve.row([k.to_string(), format!("{recall:.3}"), caught]);
        }
        let mut episodes = Table::new(["Attack from", "To", "Signals needed", "The cheapest set"]);
        for proof in &self.episodes {
            let set = match proof.cheapest.as_deref() {
                None => format!("more than {MAX_CERTIFIED} signals"),
                Some([]) => "none: the attack is not detected by a new alarm".to_owned(),
                Some(names) => names.join(", "),
            };
            episodes.row([proof.start.to_string(), proof.end.to_string(), proof.signals_needed.to_string(), set]);
        }
        let mut groups = Table::new(["If this group is taken", "Certified recall", "Attacks certain to be caught"]);
        for (&name, GroupProof { certified_recall, certified_attacks }) in &self.groups {
            let caught = format!("{certified_attacks} of {}", self.episodes.len());
            groups.row([name.into(), format!("{certified_recall:.3}"), caught]);
        }
        let groups = if self.groups.is_empty() { String::new() } else { format!("{groups}\n") };
        let (recall, in_alarm) = (self.recall, 100.0 * self.in_alarm);
        format!(
            "Recall with no attacker: {recall:.3}\nNormal time in alarm: {in_alarm:.1}%\n\n{curve}\n{groups}{episodes}"
        )
    }
}
