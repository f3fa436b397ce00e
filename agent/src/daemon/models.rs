//! The model files in use: each loaded once, however many detectors share it, and watched for changes.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use anyhow::Result;
use levee_onnx::{Model, PublicKey, signature_path};

use crate::detector::SharedModel;

/// The size and modification time of a model file, and of its signature.
type Stamp = [Option<(u64, SystemTime)>; 2];

struct Watched {
    stamp: Stamp,
    scorer: Rc<SharedModel>,
}

pub(super) struct Models {
    key: Option<PublicKey>,
    files: BTreeMap<PathBuf, Watched>,
}

impl Models {
    pub fn new(key: Option<PublicKey>) -> Self {
        Self { key, files: BTreeMap::new() }
    }

    pub fn get(&mut self, path: &Path) -> Result<Rc<SharedModel>> {
        self.files.get(path).map(|file| Ok(file.scorer.clone())).unwrap_or_else(|| self.load(path))
    }

    /// Loads the files that have changed, or all of them. A file that fails is retried when it next changes.
    pub fn reload(&mut self, all: bool) -> Vec<(PathBuf, Result<Rc<SharedModel>>)> {
        let is_signed = self.key.is_some();
        let changed = self.files.iter_mut().filter_map(|(path, file)| {
            let before = std::mem::replace(&mut file.stamp, stamp(path, is_signed));
            (all || before != file.stamp).then(|| path.clone())
        });
        let changed: Vec<_> = changed.collect();
        changed.into_iter().map(|path| (path.clone(), self.load(&path))).collect()
    }

    fn load(&mut self, path: &Path) -> Result<Rc<SharedModel>> {
        let stamp = stamp(path, self.key.is_some());
        let model = Model::load(path, self.key.as_ref())?;
        let scorer = match self.files.values().find(|file| file.scorer.model().id() == model.id()) {
            Some(same) => same.scorer.clone(),
            None => Rc::new(SharedModel::new(model)?),
        };
        self.files.insert(path.to_owned(), Watched { stamp, scorer: scorer.clone() });
        Ok(scorer)
    }
}

fn stamp(path: &Path, is_signed: bool) -> Stamp {
    let of = |path: &Path| fs::metadata(path).and_then(|about| Ok((about.len(), about.modified()?))).ok();
    [of(path), is_signed.then(|| of(&signature_path(path))).flatten()]
}
