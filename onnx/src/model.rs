//! Compiles a model file for tract, verifies it against its manifest, and scores rows with it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use levee_shared::{Manifest, Outputs, SelfTest};
use tract_onnx::prelude::*;
use tract_onnx::tract_core::model::typed::{TypedSimplePlan, TypedSimpleState};

use crate::file::fingerprint;
use crate::network::TILE;
use crate::{Graph, ModelFile, PublicKey, foreign, fused, read_verified};

/// Processors round differently, but never by this share of a threshold or of the value.
const SELF_TEST_TOLERANCE: f32 = 0.02;

/// A batch goes to tract in chunks of about this many values, so that the copies stay in the cache.
const CHUNK_VALUES: usize = 1 << 14;

/// Cheap to clone and to share between threads.
#[derive(Clone, Debug)]
pub struct Model {
    manifest: Arc<Manifest>,
    id: Arc<str>,
    is_fused: bool,
    /// A plan of fixed shape spares the gateway's single rows the cost of resolving the batch size.
    one_row: Arc<TypedSimplePlan>,
    many_rows: Arc<TypedSimplePlan>,
}

impl Model {
    /// With a key, nothing is parsed before its signature is verified.
    pub fn load(path: &Path, key: Option<&PublicKey>) -> Result<Self> {
        let model = read_verified(path, key).and_then(|bytes| Self::from_bytes(&bytes));
        model.with_context(|| format!("cannot load the model {}", path.display()))
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Ok(Self { id: fingerprint(bytes).into(), ..Self::new(&ModelFile::from_bytes(bytes)?)? })
    }

    /// Fuses the graph where it can, and runs the manifest's self-tests.
    pub fn new(file: &ModelFile) -> Result<Self> {
        file.manifest.validate()?;
        verify_supports(file)?;
        Self::prepare(file)
    }

    fn prepare(file: &ModelFile) -> Result<Self> {
        let manifest = &file.manifest;
        let fused = file.graph.fuse()?;
        let plan = |batch| -> Result<_> {
            let model = match (&fused, &file.graph) {
                (Some((widths, kernel)), _) => fused::model(*widths, kernel.clone(), batch)?,
                (None, graph) => foreign::model(&graph.to_proto(), manifest.inputs(), batch)?,
            };
            TypedSimplePlan::new(model)
        };
        let (one_row, many_rows) = (plan(Some(1))?, plan(None)?);
        verify_shapes(one_row.model(), manifest)?;
        let is_fused = fused.is_some();
        let model = Self { manifest: Arc::new(manifest.clone()), id: "unsaved".into(), is_fused, one_row, many_rows };
        model.self_test()?;
        Ok(model)
    }

    /// The same model on tract's own operators only: the plain version that fused ops are tested against.
    pub fn unfused(file: &ModelFile) -> Result<Self> {
        file.manifest.validate()?;
        let graph = Graph::Foreign(Box::new(file.graph.to_proto()));
        Self::prepare(&ModelFile { manifest: file.manifest.clone(), graph })
    }

    pub fn manifest(&self) -> &Arc<Manifest> {
        &self.manifest
    }

    /// The first 16 hex digits of the file's SHA-256.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn is_fused(&self) -> bool {
        self.is_fused
    }

    pub fn runner(&self) -> Result<Runner> {
        Ok(Runner {
            width: self.manifest.inputs(),
            chunk: (CHUNK_VALUES / self.manifest.inputs()).max(1).next_multiple_of(TILE) * self.manifest.inputs(),
            is_fused: self.is_fused,
            one_row: self.one_row.spawn()?,
            many_rows: self.many_rows.spawn()?,
            input: Arc::default(),
            outputs: Default::default(),
        })
    }

    fn self_test(&self) -> Result<()> {
        let mut runner = self.runner()?;
        for test in &self.manifest.self_tests {
            let outputs = runner.run(&test.input)?;
            for ((&found, &recorded), check) in outputs.checks.iter().zip(&test.checks).zip(&self.manifest.checks) {
                let tolerance = SELF_TEST_TOLERANCE * recorded.abs().max(check.evidence.threshold());
                let agrees = (found - recorded).abs() <= tolerance;
                ensure!(agrees, "it fails its self-test: a check gives {found}, not {recorded}");
            }
        }
        Ok(())
    }
}

impl ModelFile {
    /// Records what the graph gives for `inputs`, for every later load to verify.
    pub fn with_self_tests<'a>(mut self, inputs: impl IntoIterator<Item = &'a [f32]>) -> Result<Self> {
        let mut runner = Model::new(&self)?.runner()?;
        for input in inputs {
            let checks = runner.run(input)?.checks.to_vec();
            let are_finite = checks.iter().all(|check| check.is_finite());
            ensure!(are_finite, "the model gives no number for its own training data");
            self.manifest.self_tests.push(SelfTest { input: input.to_vec(), checks });
        }
        Ok(self)
    }
}

/// Masks and certificates take each check's support from the manifest, so the graph must read nothing else.
fn verify_supports(file: &ModelFile) -> Result<()> {
    let (manifest, signals) = (&file.manifest, file.manifest.signals.len());
    for (index, check) in manifest.checks.iter().enumerate() {
        let stated: HashSet<_> = check.support.iter().map(|tap| tap.position(manifest.window, signals)).collect();
        let is_complete = match &file.graph {
            Graph::Checks(checks) => {
                checks.nets.get(index).is_none_or(|net| net.taps.iter().all(|tap| stated.contains(tap)))
            }
            // In these graphs, any output may depend on any input.
            Graph::Network(_) | Graph::Forest(_) | Graph::Foreign(_) => stated.len() == manifest.inputs(),
        };
        ensure!(is_complete, "its manifest understates the support of check {index}: the graph reads other values too");
    }
    Ok(())
}

fn verify_shapes(model: &TypedModel, manifest: &Manifest) -> Result<()> {
    let is_row =
        |fact: &TypedFact, width| fact.datum_type == f32::datum_type() && fact.shape.as_concrete() == Some(&[1, width]);
    let widths = [manifest.checks.len(), manifest.signals.len()];
    let mut fits = model.inputs.len() == 1 && is_row(model.input_fact(0)?, manifest.inputs());
    fits &= (1..=widths.len()).contains(&model.outputs.len());
    for (output, width) in (0..model.outputs.len()).zip(widths) {
        fits &= is_row(model.output_fact(output)?, width);
    }
    ensure!(fits, "its graph does not have the input and outputs that its manifest describes");
    Ok(())
}

/// One thread's handle on a model.
#[derive(Debug)]
pub struct Runner {
    width: usize,
    /// The values in one chunk of a batch, which holds whole rows.
    chunk: usize,
    is_fused: bool,
    one_row: TypedSimpleState,
    many_rows: TypedSimpleState,
    input: Arc<Tensor>,
    outputs: [Vec<f32>; 2],
}

impl Runner {
    /// Scores any number of inputs, laid end to end.
    pub fn run(&mut self, inputs: &[f32]) -> Result<Outputs<'_>> {
        self.outputs.iter_mut().for_each(Vec::clear);
        inputs.chunks(self.chunk).try_for_each(|chunk| self.append(chunk))?;
        let [checks, expected] = &self.outputs;
        Ok(Outputs { checks, expected })
    }

    fn append(&mut self, chunk: &[f32]) -> Result<()> {
        let rows = chunk.len() / self.width;
        ensure!(chunk.len() == rows * self.width, "the model takes whole rows of {} values", self.width);
        fused::recycle(&mut self.input, [rows, self.width])?.as_slice_mut()?.copy_from_slice(chunk);
        let input = self.input.clone().into_tvalue();
        let state = if rows == 1 { &mut self.one_row } else { &mut self.many_rows };
        if self.is_fused { fused::run(state, input) } else { state.run_reuse(&mut tvec![input]) }?;
        for (index, output) in self.outputs.iter_mut().enumerate().take(state.model().outputs.len()) {
            output.extend_from_slice(state.output(index)?.try_as_plain_ram()?.as_slice()?);
        }
        Ok(())
    }
}
