//! Finds the history files in a folder.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use levee_shared::words::list;

use crate::notes::Notes;

const EXTENSIONS: &[&str] = &["csv", "tsv", "txt", "dat", "log", "json", "jsonl", "ndjson", "parquet", "xlsx", "gz"];

/// The paths, with each folder replaced by the files in and below it.
pub fn files_in(paths: &[PathBuf], notes: &Notes) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let (history, others): (Vec<_>, Vec<_>) = walk(path)?.into_iter().partition(|file| is_history(file));
        ensure!(!history.is_empty(), "{} has no file that ends in .{}", path.display(), EXTENSIONS.join(", ."));
        if !others.is_empty() {
            notes.info(format!("not read as history: {}", list(others.iter().map(|file| file.display()))));
        }
        files.extend(history);
    }
    Ok(files)
}

fn walk(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| format!("cannot list {}", folder.display()))?;
    // Shorter names first, so that 2.csv comes before 10.csv.
    entries.sort_by_cached_key(|entry| (entry.file_name().len(), entry.file_name()));
    let mut files = Vec::new();
    for entry in entries {
        // Excel keeps a `~$` file beside each one that it has open.
        if matches!(entry.file_name().as_encoded_bytes(), [b'.', ..] | [b'~', b'$', ..]) {
            continue;
        }
        files.extend(if entry.file_type()?.is_dir() { walk(&entry.path())? } else { vec![entry.path()] });
    }
    Ok(files)
}

fn is_history(file: &Path) -> bool {
    file.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
