//! `levee sign`: a minisign signature beside a model.

use std::path::PathBuf;

use anyhow::{Context, Result};
use levee_onnx::{Model, read_verified, signature_path};
use levee_protocol::write_atomically;

use super::keygen::Secret;

#[derive(clap::Args)]
pub struct Args {
    /// The model file. Its signature is written beside it, as MODEL.minisig
    model: PathBuf,

    #[command(flatten)]
    secret: Secret,
}

pub fn run(Args { model: path, secret }: Args) -> Result<()> {
    let key = secret.unlock()?;
    // Only bytes that an agent would accept get a signature.
    let loaded = read_verified(&path, None).and_then(|bytes| Ok((Model::from_bytes(&bytes)?, bytes)));
    let (model, bytes) = loaded.with_context(|| format!("cannot sign the model {}", path.display()))?;
    let comment = format!("levee model {}", model.id());
    let signature = minisign::sign(None, &key, bytes.as_slice(), Some(&comment), None)?;
    let path = signature_path(&path);
    write_atomically(&path, &signature.to_bytes())?;
    log::info!("wrote {}; copy it to the gateway with the model", path.display());
    Ok(())
}
