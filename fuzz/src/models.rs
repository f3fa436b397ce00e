//! Model files, and manifests by themselves so that every mutation lands in one.

use std::sync::Arc;
use std::{env, fs};

use levee_agent::payload::{Config, Intake};
use levee_onnx::{Model, ModelFile};
use levee_shared::{Framer, Judge, Manifest};

use crate::add_seed;

/// A file that loads must also run.
pub fn check_file(input: &[u8]) {
    let Ok(model) = Model::from_bytes(input) else { return };
    start_pipeline(model.manifest());
    if let Ok(mut runner) = model.runner() {
        for value in [0.5, f32::NAN] {
            let _ = runner.run(&vec![value; model.manifest().inputs()]);
        }
    }
}

pub fn check_manifest(input: &[u8]) {
    if let Some(manifest) = serde_json::from_slice::<Manifest>(input).ok().filter(|it| it.validate().is_ok()) {
        start_pipeline(&Arc::new(manifest));
    }
}

fn start_pipeline(manifest: &Arc<Manifest>) {
    let _ = Intake::new(&Config::default(), &manifest.signals, manifest.period);
    let _ = manifest.period.map(|period| Framer::new(&manifest.signals, period));
    let _ = Judge::new(manifest.clone());
}

/// The manifest of each model in the folder that `LEVEE_FUZZ_MODELS` names.
pub fn seed_manifests() {
    let Some(models) = env::var_os("LEVEE_FUZZ_MODELS") else { return };
    for (number, entry) in fs::read_dir(models).unwrap().enumerate() {
        let file = ModelFile::read(&entry.unwrap().path(), None).unwrap();
        add_seed(&format!("seed-{number}"), &serde_json::to_vec(&file.manifest).unwrap());
    }
}
