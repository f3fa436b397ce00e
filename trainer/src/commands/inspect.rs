//! `levee inspect`: what is understood of history files, or what a model says about itself.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use levee_history::{Concern, History, Options, Part, Survey, counted};
use levee_onnx::Model;
use levee_protocol::write_atomically;
use levee_shared::words::format_duration;
use levee_shared::{Kind, Signal};
use log::{Level, LevelFilter};
use serde_json::{Value, json};

use crate::models::ModelKind;
use crate::plant_file;
use crate::report::Table;

#[derive(clap::Args)]
pub struct Args {
    /// History files, folders of them or - for standard input; or a model that ends in .onnx
    #[arg(required = true, value_name = "DATA")]
    data: Vec<PathBuf>,

    /// Also write a first draft of a plant file, for `levee train --plant`
    #[arg(long, value_name = "PLANT.toml")]
    draft_plant: Option<PathBuf>,

    /// Show history as JSON
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    history: Options,
}

pub fn run(args: Args) -> Result<()> {
    let out = &mut io::stdout().lock();
    let is_model = |path: &PathBuf| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
    let (models, data): (Vec<_>, Vec<_>) = args.data.into_iter().partition(is_model);
    if let Some(path) = &args.draft_plant {
        ensure!(!data.is_empty(), "--draft-plant needs history, and not a model");
        ensure!(!path.exists(), "{} exists and may hold your work; name another file", path.display());
    }
    ensure!(!args.json || models.is_empty(), "--json is for history, and not a model");
    for model in &models {
        show_model(out, model)?;
    }
    if !data.is_empty() {
        // The reader's notes are printed with the result, so they are not also logged.
        log::set_max_level(LevelFilter::Error);
        let history = History::open(&data, &args.history)?;
        let survey = history.survey()?;
        history.refuse_unmatched_flags(&args.history)?;
        if args.json {
            writeln!(out, "{:#}", to_json(&survey, &history.notes()))?;
        } else {
            show_survey(out, &survey)?;
            show_concerns(out, &survey.concerns)?;
            show_notes(out, &history.notes())?;
        }
        if let Some(path) = &args.draft_plant {
            write_atomically(path, plant_file::draft(&survey.signals).as_bytes())?;
        }
    }
    Ok(())
}

fn show_survey(out: &mut impl Write, survey: &Survey) -> Result<()> {
    let mut files = Table::new(["File", "Rows", "From", "To", "Form"]);
    for part in &survey.parts {
        let (from, to) = part.span.unzip();
        let [from, to] = [from, to].map(|time| time.map_or("-".into(), |time| time.to_string()));
        files.row([part.name.clone(), part.rows.to_string(), from, to, part.form.clone()]);
    }
    writeln!(out, "{files}")?;
    writeln!(out, "Signals  {}", survey.signals.len())?;
    writeln!(out, "Period   {}", format_duration(survey.period))?;
    let (times, unknown) = (counted(survey.times, "time"), survey.unknown);
    match survey.attacks {
        Some(attacks) => writeln!(out, "Labels   attacks at {attacks} of {times}, {unknown} unknown")?,
        None => writeln!(out, "Labels   none")?,
    }
    writeln!(out, "Gaps     {}", survey.gaps)?;
    for (from, to) in &survey.longest_gaps {
        writeln!(out, "         {from} to {to} ({})", format_duration(to.since(*from)))?;
    }
    let mut signals = signal_table(&survey.signals);
    signals.headings.insert(MISSING_COLUMN, "Missing".into());
    for (row, missing) in signals.rows.iter_mut().zip(&survey.missing) {
        // Rounded up, so that 0.0% means none.
        row.insert(MISSING_COLUMN, format!("{:.1}%", (missing * 1000.0).ceil() / 10.0));
    }
    write!(out, "\n{signals}")?;
    if !survey.dropped.is_empty() {
        let mut dropped = Table::new(["Not a signal", "Why"]);
        survey.dropped.iter().for_each(|(name, reason)| dropped.row([name.as_str(), *reason]));
        write!(out, "\n{dropped}")?;
    }
    Ok(())
}

fn show_concerns(out: &mut impl Write, concerns: &[Concern]) -> Result<()> {
    let mut table = Table::new(["Look at before training", "Why"]);
    concerns.iter().for_each(|concern| table.row([concern.signal.as_str(), &concern.text]));
    Ok(if concerns.is_empty() { Ok(()) } else { write!(out, "\n{table}") }?)
}

fn to_json(survey: &Survey, notes: &[(Level, String)]) -> Value {
    // Widened to 64 bits, 3.33 would be written as 3.3299999237060547.
    let short = |number: f32| number.to_string().parse::<f64>().ok();
    let signal = |(signal, missing): (&Signal, &f64)| {
        json!({"name": signal.name, "kind": kind_name(signal.kind), "min": short(signal.min), "max": short(signal.max),
               "unit": signal.about.unit, "states": signal.states, "missing": missing})
    };
    let file = |part: &Part| {
        let (from, to) = part.span.unzip();
        json!({"name": part.name, "form": part.form, "rows": part.rows, "from": from, "to": to})
    };
    json!({
        "period_s": survey.period.as_secs_f64(),
        "signals": Value::from_iter(survey.signals.iter().zip(&survey.missing).map(signal)),
        "files": Value::from_iter(survey.parts.iter().map(file)),
        "times": survey.times,
        "attacks": survey.attacks,
        "gaps": survey.gaps,
        "not_signals": Value::from_iter(survey.dropped.iter().map(|(name, why)| json!({"name": name, "why": why}))),
        "look_at": Value::from_iter(survey.concerns.iter().map(|it| json!({"signal": it.signal, "kind": it.kind, "text": it.text}))),
        "notes": Value::from_iter(notes.iter().map(|(_, note)| note.as_str())),
    })
}

fn show_notes(out: &mut impl Write, notes: &[(Level, String)]) -> Result<()> {
    if !notes.is_empty() {
        writeln!(out)?;
    }
    for (level, note) in notes {
        writeln!(out, "{}: {note}", if *level == Level::Warn { "warning" } else { "note" })?;
    }
    Ok(())
}

fn show_model(out: &mut impl Write, path: &Path) -> Result<()> {
    let model = Model::load(path, None)?;
    let (manifest, provenance) = (model.manifest(), &model.manifest().provenance);
    let period = manifest.period.map(|period| format!("every {}", format_duration(period)));
    let (checks, self_tests) = (manifest.checks.len(), counted(manifest.self_tests.len(), "self-test"));
    let mut facts = Table::new(["Model".into(), format!("{} ({})", path.display(), model.id())]);
    for (name, fact) in [
        ("Kind", format!("{}, format {}", manifest.kind, manifest.format)),
        ("Input", format!("signals: {}, frames: {}", manifest.signals.len(), manifest.window)),
        ("Period", period.unwrap_or_else(|| "none: it judges each row alone".into())),
        ("Checks", format!("{checks}, with {self_tests} passed; `levee explain` puts them into words")),
        ("Alarm", format!("clears after {}", counted(manifest.alarm.off_delay, "quiet frame"))),
        ("Trainer", format!("{}, seed {}", provenance.trainer, provenance.seed)),
        ("Data", format!("SHA-256 {}", provenance.data_sha256)),
    ] {
        facts.row([name.to_owned(), fact]);
    }
    writeln!(out, "{facts}\n{}", signal_table(&manifest.signals))?;
    // An imported model has no `ModelKind`, and was not trained with Levee's settings.
    let Ok(kind) = ModelKind::from_str(&manifest.kind, false) else { return Ok(()) };
    writeln!(out, "Settings")?;
    for line in kind.own_settings(&provenance.config)?.lines() {
        writeln!(out, "{}", format!("  {}", line.replace(char::is_control, " ")).trim_end())?;
    }
    Ok(())
}

/// The index at which a survey inserts its "Missing" column into [`signal_table`].
const MISSING_COLUMN: usize = 5;

fn signal_table(signals: &[Signal]) -> Table {
    let mut table = Table::new(["Signal", "Kind", "Min", "Max", "Step", ""]);
    for signal in signals {
        let kind = kind_name(signal.kind);
        let remarks = [
            (signal.kind == Kind::Counter).then(|| "increase a frame".to_owned()),
            (!signal.states.is_empty()).then(|| signal.states.join(", ")),
            (signal.min == signal.max).then(|| "constant".to_owned()),
            signal.hold.map(|hold| format!("held for {}", format_duration(hold))),
        ];
        let remarks = remarks.into_iter().flatten().collect::<Vec<_>>().join("; ");
        let step = if signal.resolution > 0.0 { signal.resolution.to_string() } else { String::new() };
        table.row([signal.name.clone(), kind.into(), signal.min.to_string(), signal.max.to_string(), step, remarks]);
    }
    table
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Analog => "analog",
        Kind::Switch => "switch",
        Kind::Status => "status",
        Kind::Counter => "counter",
        Kind::Category => "category",
        Kind::Calendar(_) => "calendar",
    }
}
