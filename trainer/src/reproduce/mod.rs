//! Reproduces the tables and figures of two papers, each from one config.

mod batadal;
mod ton_iot;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// How many folders below `--data` a file is looked for.
const MAX_FOLDER_DEPTH: usize = 3;

#[derive(Clone, Debug)]
pub struct Job {
    /// Without its `paper` key.
    pub config: toml::Table,
    pub data: PathBuf,
    pub out: PathBuf,
}

/// Runs the paper that the config's `paper` key names.
pub fn run(mut job: Job) -> Result<()> {
    let paper = job.config.remove("paper");
    let run: fn(&Job) -> Result<()> = match paper.as_ref().and_then(toml::Value::as_str) {
        Some("batadal") => batadal::run,
        Some("ton-iot") => ton_iot::run,
        _ => bail!("the config needs paper = \"batadal\" or \"ton-iot\"; see configs/papers"),
    };
    fs::create_dir_all(&job.out).with_context(|| format!("cannot make the folder {}", job.out.display()))?;
    run(&job)
}

impl Job {
    pub fn settings<T: DeserializeOwned>(&self) -> Result<T> {
        self.config.clone().try_into().context("the config is not valid")
    }

    /// The file with the first of `names` that the data folder or its subfolders hold, whatever the case.
    pub fn find(&self, names: &[&str]) -> Result<PathBuf> {
        let files = files_under(&self.data, MAX_FOLDER_DEPTH)
            .with_context(|| format!("cannot read the folder {}", self.data.display()))?;
        let named =
            |name| files.iter().find(|file| file.file_name().is_some_and(|found| found.eq_ignore_ascii_case(name)));
        let found = names.iter().find_map(named).cloned();
        found.with_context(|| {
            format!("{} holds no {}; pass its folder to --data", self.data.display(), names.join(" or "))
        })
    }

    /// Writes `NAME.json` and `NAME.html` to the output folder.
    pub fn publish(&self, name: &str, results: &impl Serialize, title: &str, body: maud::Markup) -> Result<()> {
        let (json, page) = (self.out.join(format!("{name}.json")), self.out.join(format!("{name}.html")));
        levee_protocol::write_atomically(&json, &serde_json::to_vec_pretty(results)?)?;
        crate::outputs::verify_page(&page)?;
        crate::report::write(&page, title, body)?;
        log::info!("wrote {} and {}", page.display(), json.display());
        Ok(())
    }
}

/// Sorted, with a folder's own files first. A subfolder that cannot be read is skipped.
fn files_under(folder: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut paths = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    let (folders, mut files): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| path.is_dir());
    for folder in folders.iter().filter(|_| depth > 0) {
        files.extend(files_under(folder, depth - 1).unwrap_or_default());
    }
    Ok(files)
}
