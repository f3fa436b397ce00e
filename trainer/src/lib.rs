//! Learns a plant from its history, hardens the model, measures it and exports it as ONNX.

pub mod attack;
pub mod broker;
pub mod certificate;
pub mod cli;
mod commands;
pub mod config;
pub mod encoding;
mod explanation;
pub mod gan;
mod least_squares;
pub mod metrics;
pub mod models;
pub mod nn;
mod outputs;
pub mod plant;
mod plant_file;
mod progress;
pub mod report;
pub mod reproduce;
pub mod scoring;
pub mod training;

/// Training makes many short-lived tensors. glibc would release their pages and fault them in again for each batch.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
