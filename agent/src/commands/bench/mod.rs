//! `levee-agent bench`: measures a model's latency and memory on this hardware.

mod batches;
mod workload;

use std::fmt;
use std::hint::black_box;
use std::io::{self, Write};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use batches::time_batches;
use levee_onnx::Model;
use levee_onnx::network::vector_kernel;
use levee_protocol::Clock;
use serde::Serialize;
use workload::Messages;

use crate::DetectorConfig;
use crate::detector::{Detector, DetectorOutput, SharedModel};
use crate::duration::{self, micros};
use crate::mqtt::Message;
use crate::telemetry::{Latency, Percentiles, memory_bytes};

/// Each part ends after this many runs or this long, whichever comes first.
const MAX_RUNS: usize = 20_000;
const MAX_PART_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    model: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    /// Judge whether 99.9% of messages are decided within this time, such as 10ms [default: the model's period]
    #[arg(long, value_name = "TIME", value_parser = duration::parse, num_args = 0..=1)]
    deadline: Option<Duration>,
    /// Score these model inputs (raw little-endian f32) instead of variations on the model's self-tests
    #[arg(long, value_name = "FILE")]
    rows: Option<PathBuf>,
    /// Write the model's checks for those rows to this file, in the same form
    #[arg(long, value_name = "FILE", requires = "rows")]
    answers: Option<PathBuf>,
    /// Also time batches of this many rows
    #[arg(long, value_name = "ROWS", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    batch: Option<u32>,
    /// Split each batch among this many threads
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    threads: u16,
}

#[derive(Serialize)]
struct BenchReport {
    model: String,
    kind: String,
    signals: usize,
    fused: bool,
    vector_kernel: String,
    /// Reading, verifying and self-testing the file.
    load_ms: f32,
    /// Loading, and then the first inference.
    cold_start_ms: f32,
    /// Resident after the first inference.
    memory_bytes: usize,
    inference_us: Percentiles,
    decode_us: Percentiles,
    /// From a flat JSON message to the decision.
    total_us: Percentiles,
    /// How far the total's p99.9 is from its median.
    jitter_us: f64,
    messages_per_second: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<Deadline>,
    #[serde(skip_serializing_if = "Option::is_none")]
    batch_us: Option<Percentiles>,
}

#[derive(Serialize)]
struct Deadline {
    deadline_us: f32,
    fits: bool,
    /// How many such plants one core could decide within the deadline if all reported at once.
    plants: u64,
}

pub fn run(args: Args) -> Result<()> {
    let start = Instant::now();
    let model = Model::load(&args.model, None)?;
    let (load, manifest, mut runner) = (start.elapsed(), model.manifest(), model.runner()?);
    runner.run(&vec![0.0; manifest.inputs()])?;
    let (cold_start, memory_bytes) = (start.elapsed(), memory_bytes());

    let rows = match &args.rows {
        Some(path) => workload::read_rows(path, manifest.inputs())?,
        None => workload::synthetic_rows(manifest),
    };
    if let Some(path) = &args.answers {
        let mut answers = Vec::new();
        for row in rows.chunks(manifest.inputs()) {
            answers.extend(runner.run(row)?.checks.iter().flat_map(|check| check.to_le_bytes()));
        }
        levee_protocol::write_atomically(path, &answers)?;
    }
    let each_row = || rows.chunks(manifest.inputs()).cycle().take(MAX_RUNS);
    let inference = time(each_row(), |row| runner.run(row).map(|outputs| _ = black_box(outputs)))?;
    let (decode, total) = time_messages(&model, each_row())?;
    let total_us = total.percentiles();
    let batch = args.batch.map(|size| time_batches(&model, &rows, size as usize, args.threads.into())).transpose()?;
    let report = BenchReport {
        model: model.id().to_owned(),
        kind: manifest.kind.clone(),
        signals: manifest.signals.len(),
        fused: model.is_fused(),
        vector_kernel: vector_kernel(),
        load_ms: micros(load).round() / 1e3,
        cold_start_ms: micros(cold_start).round() / 1e3,
        memory_bytes,
        inference_us: inference.percentiles(),
        decode_us: decode.percentiles(),
        total_us,
        jitter_us: ((total_us.p999 - total_us.p50) * 1e3).round() / 1e3,
        messages_per_second: (1e6 / total.mean()).round(),
        deadline: args.deadline.or(manifest.period).map(micros).map(|deadline_us| Deadline {
            deadline_us,
            fits: total_us.p999 <= deadline_us.into(),
            plants: (f64::from(deadline_us) / total_us.p999) as u64,
        }),
        batch_us: batch.as_ref().map(Latency::percentiles),
    };
    let text = if args.json { serde_json::to_string(&report)? } else { report.to_string() };
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn time<T>(inputs: impl Iterator<Item = T>, mut work: impl FnMut(T) -> Result<()>) -> Result<Latency> {
    let (mut latency, begun) = (Latency::default(), Instant::now());
    for input in inputs.take_while(|_| begun.elapsed() < MAX_PART_TIME) {
        let start = Instant::now();
        work(input)?;
        latency.record(start.elapsed());
    }
    Ok(latency)
}

/// Through the same detector that `run` uses. Returns the latencies of decoding and of the whole.
fn time_messages<'a>(model: &Model, rows: impl Iterator<Item = &'a [f32]>) -> Result<(Latency, Latency)> {
    let settings = DetectorConfig::new("bench", "bench");
    let mut detector = Detector::new("bench", &settings, Rc::new(SharedModel::new(model.clone())?))?;
    let mut messages = Messages::new(model.manifest());
    let (mut output, clock) = (DetectorOutput::default(), Clock::start());
    let total = time(rows.map(|row| messages.next_for(row)), |json| {
        let message = Message { topic: "bench", payload: json.as_bytes(), retained: false };
        detector.receive(message, clock.now(), &mut output);
        output.events.clear();
        Ok(())
    })?;
    Ok((output.meter.decode, total))
}

impl fmt::Display for BenchReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let how = if self.fused { "fused" } else { "on stock operators" };
        writeln!(f, "model       {} ({}, {} signals), {how}", self.model, self.kind, self.signals)?;
        writeln!(f, "kernel      {}", self.vector_kernel)?;
        writeln!(f, "cold start  {:.1} ms, of which loading {:.1} ms", self.cold_start_ms, self.load_ms)?;
        writeln!(f, "memory      {:.1} MB resident\n", self.memory_bytes as f64 / 1e6)?;
        writeln!(f, "{:<10}{:>10}{:>10}{:>10}{:>10}", "µs", "p50", "p99", "p99.9", "max")?;
        let stages = [("decode", self.decode_us), ("inference", self.inference_us), ("total", self.total_us)];
        let batch = self.batch_us.map(|us| ("batch", us));
        for (stage, Percentiles { p50, p99, p999, max }) in stages.into_iter().chain(batch) {
            writeln!(f, "{stage:<10}{p50:>10.1}{p99:>10.1}{p999:>10.1}{max:>10.1}")?;
        }
        writeln!(f, "\njitter      {:.1} µs", self.jitter_us)?;
        write!(f, "throughput  {} messages a second on one core, before the network", self.messages_per_second)?;
        let Some(Deadline { deadline_us, fits, plants }) = self.deadline else { return Ok(()) };
        let deadline = Duration::from_micros(deadline_us as u64);
        if fits {
            write!(f, "\nverdict     fits a deadline of {deadline:?}, with time for {plants} such plants")
        } else {
            write!(f, "\nverdict     does not fit a deadline of {deadline:?}")
        }
    }
}
