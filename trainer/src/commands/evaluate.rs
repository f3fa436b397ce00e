//! `levee evaluate`: how well a model's alarms match labelled attacks.

mod alarm_file;
mod evaluation;
mod figures;
pub(super) mod page;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use levee_history::Options;

pub(super) use self::evaluation::Evaluation;
use self::evaluation::file_name;

#[derive(clap::Args)]
pub struct Args {
    /// The model file; with --alarms, the first recording
    model: PathBuf,

    /// Recordings, with labels or taken as normal: files or folders. Each is judged from a clean start, and the counts are pooled
    #[arg(required_unless_present = "alarms")]
    data: Vec<PathBuf>,

    /// Measure another detector instead, from a file with the columns time and alarm
    #[arg(long, value_name = "FILE.csv", conflicts_with = "report")]
    alarms: Option<PathBuf>,

    /// Another model to measure on the same data, such as the one now deployed
    #[arg(long, value_name = "OLD.onnx")]
    against: Option<PathBuf>,

    /// Write the figures as JSON
    #[arg(long)]
    json: bool,

    /// Also write an HTML page with the score over time and each alarm's suspects
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,

    #[command(flatten)]
    history: Options,
}

pub fn run(mut args: Args) -> Result<()> {
    if args.alarms.is_some() {
        args.data.insert(0, args.model.clone());
    }
    args.report.iter().try_for_each(crate::outputs::verify_page)?;
    let evaluate = |model: &PathBuf| Evaluation::new(model, &args.data, &args.history);
    let evaluation = match &args.alarms {
        Some(alarms) => Evaluation::of_alarms(alarms, &args.data, &args.history)?,
        None => evaluate(&args.model)?,
    };
    ensure!(
        evaluation.metrics.unlabelled < evaluation.frames.len() || args.against.is_some() || args.report.is_some(),
        "the rows have no labels: name their column with --label; `levee score`, --report and --against work without any"
    );
    let mut against = args.against.as_ref().map(evaluate).transpose()?;
    if let Some(old) = against.as_mut().filter(|old| old.name == evaluation.name) {
        old.name += " (old)";
    }
    if let Some(path) = &args.report {
        let others = if args.data.len() > 1 { format!(" and {} more", args.data.len() - 1) } else { String::new() };
        page::write(path, &format!("{}{others}", file_name(&args.data[0])), &evaluation, against.as_ref())?;
        log::info!("wrote {}", path.display());
    }
    if args.json {
        return Ok(writeln!(io::stdout(), "{:#}", figures::json(&evaluation, against.as_ref()))?);
    }
    Ok(print(&evaluation, against.as_ref())?)
}

fn print(evaluation: &Evaluation, against: Option<&Evaluation>) -> io::Result<()> {
    let mut out = io::stdout().lock();
    write!(out, "{}\n\n{}", figures::data_summary(evaluation), figures::scores(evaluation, against))?;
    for model in [evaluation].into_iter().chain(against).filter(|model| !model.episodes().is_empty()) {
        let heading = if against.is_some() { format!("{}\n", model.name) } else { String::new() };
        write!(out, "\n{heading}{}", figures::attacks(model))?;
    }
    Ok(())
}
