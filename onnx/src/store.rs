//! Model files on disk: size, signature and atomic replacement.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use minisign_verify::PublicKey;
use minisign_verify::Signature;

pub const LARGEST_FILE: u64 = 256 << 20;

/// Where minisign keeps the signature of `model`.
pub fn signature_path(model: &Path) -> PathBuf {
    model.with_added_extension("minisig")
}

/// The file's bytes. With a key, only if its owner signed exactly these bytes.
pub fn read_verified(path: &Path, key: Option<&PublicKey>) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    ensure!(size <= LARGEST_FILE, "it is larger than the limit of {} MiB", LARGEST_FILE >> 20);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(LARGEST_FILE).read_to_end(&mut bytes)?;
    if let Some(key) = key {
        let signature_path = signature_path(path);
        let signature = fs::read_to_string(&signature_path)
            .map_err(anyhow::Error::from)
            .and_then(|text| Ok(Signature::decode(&text)?))
            .with_context(|| format!("a key is configured, but {} holds no signature", signature_path.display()))?;
        key.verify(&bytes, &signature, false).context("its signature does not match the configured key")?;
    }
    Ok(bytes)
}

/// Replaces `path` in one step: a reader, or a power cut, sees the old file or the new one.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        // Made as any new file would be, since a temporary file is private to its owner.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        if let Ok(old) = fs::metadata(path) {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(bytes)?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        #[cfg(unix)]
        File::open(folder)?.sync_all()?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
