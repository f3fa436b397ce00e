//! Checks output paths before the work starts, so that a command neither fails at the end nor overwrites an input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub fn verify<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a PathBuf>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.into_iter().flat_map(|input| input.canonicalize()).collect();
    let mut seen = Vec::new();
    for output in outputs {
        let name = output.display();
        let path = canonical_path(output).with_context(|| format!("cannot write {name}: its folder does not exist"))?;
        ensure!(!inputs.contains(&path), "{name} is an input; choose another name for the output");
        ensure!(!seen.contains(&path), "{name} is named for two outputs");
        seen.push(path);
    }
    Ok(())
}

/// A page may replace only another page, since `--report january.csv february.csv` is an easy mistake.
pub fn verify_page(path: &PathBuf) -> Result<()> {
    verify([path], [])?;
    verify_replaceable(path, "<", "an HTML page")
}

/// Refuses to replace a folder, or a file that is not empty and does not begin with `start`.
pub fn verify_replaceable(path: &Path, start: &str, kind: &str) -> Result<()> {
    let mut old = Vec::new();
    if path.is_file() {
        File::open(path)?.take(start.len() as u64).read_to_end(&mut old)?;
    }
    let is_replaceable = !path.is_dir() && (old.is_empty() || old == start.as_bytes());
    ensure!(is_replaceable, "{} exists and is not {kind}; name another file", path.display());
    Ok(())
}

/// The canonical path of a file that need not exist yet.
fn canonical_path(file: &Path) -> Option<PathBuf> {
    let in_its_folder = || Some(Path::new(".").join(file.parent()?).canonicalize().ok()?.join(file.file_name()?));
    file.canonicalize().ok().or_else(in_its_folder)
}
