//! Reads a model file from disk, and verifies its size and its signature.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use minisign_verify::PublicKey;
use minisign_verify::Signature;

pub const MAX_FILE_BYTES: u64 = 256 << 20;

/// Where minisign keeps the signature of `model`.
pub fn signature_path(model: &Path) -> PathBuf {
    model.with_added_extension("minisig")
}

/// With a key, fails unless the key's owner signed exactly these bytes.
pub fn read_verified(path: &Path, key: Option<&PublicKey>) -> Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    ensure!(size <= MAX_FILE_BYTES, "it is larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
    let mut bytes = Vec::with_capacity(size as usize);
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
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
