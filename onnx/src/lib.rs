//! The model file: one standard ONNX file with a manifest in its metadata.
//!
//! [`ModelFile`] is its content, which the trainer writes and attacks read. [`Model`] is that
//! content compiled for tract, and a [`Runner`] scores inputs with it.

mod builder;
pub mod checks;
mod family;
mod file;
pub mod foreign;
pub mod forest;
mod fused;
mod graph;
mod model;
pub mod network;
mod store;

pub use file::{ModelFile, sha256};
pub use graph::Graph;
pub use model::{Model, Runner};
pub use store::{MAX_FILE_BYTES, PublicKey, read_verified, signature_path};
