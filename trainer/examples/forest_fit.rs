//! Times one forest fit for the benchmark in `tests/bench`, and writes the forest as a model file.
//!
//! `forest_fit ROWS WIDTH MODEL [MAX_DEPTH]`. ROWS holds little-endian floats: WIDTH values and then the label,
//! row after row. Prints the seconds that the fit took.

use std::io::{Write, stdout};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use levee_onnx::{Graph, ModelFile};
use levee_shared::{Check, Kind, Manifest, Signal};
use levee_trainer::models::forest::{Settings, fit};

fn main() -> Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [table, width, model, rest @ ..] = args.as_slice() else {
        bail!("usage: forest_fit ROWS WIDTH MODEL [MAX_DEPTH]")
    };
    let width: usize = width.parse().context("WIDTH is not a number")?;
    let settings = Settings { max_depth: rest.first().map(|depth| depth.parse()).transpose()?, ..Settings::default() };
    let table: Vec<_> = fs::read(table)?.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
    let rows: Vec<_> = table.chunks_exact(width + 1).flat_map(|row| &row[..width]).copied().collect();
    let labels: Vec<_> = table.chunks_exact(width + 1).map(|row| row[width] > 0.5).collect();

    let start = Instant::now();
    let forest = fit(&rows, width, &labels, &settings, 0)?;
    writeln!(stdout(), "{}", start.elapsed().as_secs_f64())?;

    let signals = (0..width).map(|index| Signal::new(format!("s{index}"), Kind::Analog, 0.0, 1.0)).collect();
    let manifest = Manifest::new("forest", signals, None, vec![Check::over_all(width, 0.5)]);
    Ok(fs::write(model, ModelFile { manifest, graph: Graph::Forest(forest) }.to_bytes()?)?)
}
