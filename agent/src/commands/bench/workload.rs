//! What the benchmark scores: model inputs, and the flat JSON messages that would carry them.

use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use levee_shared::{Kind, Manifest, Time};
use serde_json::{Map, Value};

/// Too many for a branch predictor to learn, but few enough for a gateway's memory.
const SYNTHETIC_VALUES: usize = 1 << 16;
const MIN_SYNTHETIC_ROWS: usize = 64;

pub(super) fn read_rows(path: &Path, width: usize) -> Result<Vec<f32>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let is_whole = !bytes.is_empty() && bytes.len().is_multiple_of(4 * width);
    ensure!(is_whole, "{} does not hold whole rows of {width} little-endian f32 values", path.display());
    Ok(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect())
}

/// Repeats the model's self-tests, which are real rows, with noise of up to 1% of each analog signal's range.
pub(super) fn synthetic_rows(manifest: &Manifest) -> Vec<f32> {
    let (width, signals) = (manifest.inputs(), &manifest.signals);
    let rows = (SYNTHETIC_VALUES / width).max(MIN_SYNTHETIC_ROWS);
    let value = |position: usize| {
        let signal = &signals[position % signals.len()];
        let test = manifest.self_tests.get(position / width * manifest.self_tests.len() / rows);
        let real = test.map_or(signal.min, |test| test.input[position % width]);
        // A Weyl sequence, frac(n² φ), is random enough for this.
        let noise = ((position as f64).powi(2) * 0.618_033_988_749_895).fract() as f32 - 0.5;
        if signal.kind == Kind::Analog { real + 0.02 * noise * (signal.max - signal.min) } else { real }
    };
    (0..rows * width).map(value).collect()
}

pub(super) struct Messages<'a> {
    manifest: &'a Manifest,
    time: Time,
    totals: Vec<f64>,
}

impl<'a> Messages<'a> {
    pub fn new(manifest: &'a Manifest) -> Self {
        let time = Time::EPOCH + Duration::from_secs(1_767_225_600);
        Self { manifest, time, totals: vec![0.0; manifest.signals.len()] }
    }

    /// The message for the newest frame of `row`, stamped one period after the previous message.
    pub fn next_for(&mut self, row: &[f32]) -> String {
        self.time = self.time + self.manifest.period.unwrap_or(Duration::from_secs(1));
        let mut fields = Map::from_iter([("time".to_owned(), self.time.to_string().into())]);
        let frame = &row[row.len() - self.totals.len()..];
        for ((signal, &value), total) in self.manifest.signals.iter().zip(frame).zip(&mut self.totals) {
            *total += f64::from(value);
            let value = match signal.kind {
                Kind::Calendar(_) => continue,
                Kind::Category => signal.states.get(value as usize).cloned().into(),
                Kind::Counter => Value::from(*total),
                // As short as a plant would spell it.
                Kind::Analog | Kind::Switch | Kind::Status => value.to_string().parse().unwrap_or_default(),
            };
            fields.insert(signal.name.clone(), value);
        }
        Value::Object(fields).to_string()
    }
}
