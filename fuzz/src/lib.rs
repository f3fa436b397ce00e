//! The bodies and seeds of the fuzz targets. `fuzz/run` builds and runs them.

pub mod compressed;
pub mod messages;
pub mod models;
pub mod packets;

use std::path::Path;
use std::{env, fs};

/// Adds an input to the folder that `LEVEE_FUZZ_CORPUS` names, before libFuzzer reads it.
fn add_seed(name: &str, input: &[u8]) {
    if let Some(corpus) = env::var_os("LEVEE_FUZZ_CORPUS") {
        fs::write(Path::new(&corpus).join(name), input).unwrap();
    }
}
