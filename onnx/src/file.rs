//! Serialises and parses a model file: a graph and its manifest.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use levee_shared::{FORMAT_VERSION, Manifest};
use prost::Message;
use serde::Deserialize;
use sha2::{Digest, Sha256};
use tract_onnx::pb::{ModelProto, StringStringEntryProto};

use crate::{Graph, PublicKey, read_verified};

const MANIFEST_KEY: &str = "levee.manifest";

#[derive(Clone, Debug, PartialEq)]
pub struct ModelFile {
    pub manifest: Manifest,
    pub graph: Graph,
}

impl ModelFile {
    pub fn read(path: &Path, key: Option<&PublicKey>) -> Result<Self> {
        let file = read_verified(path, key).and_then(|bytes| Self::from_bytes(&bytes));
        file.with_context(|| format!("cannot load the model {}", path.display()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut proto = ModelProto::decode(bytes).context("it is truncated or not an ONNX file")?;
        let metadata = std::mem::take(&mut proto.metadata_props);
        let entry = |key| metadata.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let manifest = entry(MANIFEST_KEY)
            .context("it has no Levee manifest: it is truncated, or was made elsewhere and needs `levee import`")?;
        let manifest = parse_manifest(manifest)?;
        Ok(Self { manifest, graph: Graph::from_proto(proto) })
    }

    /// The same content always gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut proto = self.graph.to_proto();
        let value = serde_json::to_string(&self.manifest)?;
        proto.metadata_props = vec![StringStringEntryProto { key: MANIFEST_KEY.into(), value }];
        Ok(proto.encode_to_vec())
    }
}

/// The model's id in alarms: the start of its file's SHA-256.
pub(crate) fn fingerprint(bytes: &[u8]) -> String {
    sha256([bytes])[..16].to_owned()
}

/// The hash of the concatenated parts, in hex.
pub fn sha256<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let digest = parts.into_iter().fold(Sha256::new(), Sha256::chain_update).finalize();
    digest.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn parse_manifest(json: &str) -> Result<Manifest> {
    #[derive(Deserialize)]
    struct Versioned {
        format: u32,
    }
    let Versioned { format } = serde_json::from_str(json).context("its manifest cannot be read")?;
    ensure!(
        (1..=FORMAT_VERSION).contains(&format),
        "it has format version {format} and this release reads up to {FORMAT_VERSION}; upgrade Levee"
    );
    let manifest: Manifest = serde_json::from_str(json).context("its manifest cannot be read")?;
    manifest.validate()?;
    Ok(manifest)
}
