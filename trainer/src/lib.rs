//! Learns a plant from its history, hardens the model, measures it and exports it as ONNX.

pub mod attack;
pub mod cli;
mod commands;
pub mod config;
pub mod episodes;
mod explanation;
pub mod metrics;
pub mod models;
pub mod nn;
pub mod plant;
mod plant_file;
mod progress;
pub mod report;
pub mod reproduce;
pub mod scoring;

/// Training makes many short-lived tensors, and glibc would hand each batch's memory back and fault it in again.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
