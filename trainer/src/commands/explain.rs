//! `levee explain`: what a model has learnt, in words.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;
use levee_history::{counted, find_signals};
use levee_onnx::ModelFile;
use levee_shared::Manifest;
use maud::html;

use crate::explanation::{DependencyGrid, Explanation, Section, Statement};
use crate::outputs;
use crate::report::{self, Table};

#[derive(clap::Args)]
pub struct Args {
    /// The model file
    model: PathBuf,

    /// Show every check on these signals [default: the plainest checks on each signal]
    #[arg(value_name = "SIGNAL")]
    signals: Vec<String>,

    /// Write it as a page, with a picture of which signals vouch for which
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<()> {
    outputs::verify(&args.report, [&args.model])?;
    args.report.iter().try_for_each(outputs::verify_page)?;
    let file = ModelFile::read(&args.model, None)?;
    let explanation = Explanation::new(&file)?;
    let sections = explanation.sections(&find_signals(&args.signals, &file.manifest.signals)?);
    let lead = lead(&file.manifest, args.signals.is_empty());
    if let Some(path) = &args.report {
        write_page(path, &args.model, &lead, explanation.dependency_grid(), &sections)?;
        log::info!("wrote {}", path.display());
    }
    let mut lines = vec![lead];
    for Section { title, statements } in &sections {
        lines.extend([String::new(), title.to_string()]);
        for Statement { text, miss } in statements {
            lines.push(format!("  {text}"));
            lines.extend((!miss.is_empty()).then(|| format!("      would miss {miss}")));
        }
    }
    // Signal names come from a file, and must not send control codes to the terminal.
    lines.iter().try_for_each(|line| Ok(writeln!(io::stdout(), "{}", line.replace(char::is_control, " "))?))
}

fn lead(manifest: &Manifest, is_whole_plant: bool) -> String {
    let (checks, signals) = (counted(manifest.checks.len(), "check"), counted(manifest.signals.len(), "signal"));
    let shown = if is_whole_plant { " These are the plainest; name a signal to see all of its own." } else { "" };
    format!(
        "The model has {checks} on {signals}.{shown} What one would miss, another may see. X[-1h] is X an hour earlier."
    )
}

fn write_page(path: &Path, model: &Path, lead: &str, grid: DependencyGrid<'_>, sections: &[Section]) -> Result<()> {
    let table = |section: &Section| {
        let mut table = Table::new(["What is checked", "What it would miss"]);
        section.statements.iter().for_each(|statement| table.row([&statement.text, &statement.miss]));
        table
    };
    let body = html! {
        p { (lead) }
        (grid)
        @for section in sections { h2 { (section.title) } (table(section)) }
    };
    report::write(path, &format!("What {} has learnt", model.file_name().unwrap_or_default().display()), body)
}
