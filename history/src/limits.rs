//! The sizes past which a file is refused. `docs/history.md` lists them.

use anyhow::{Result, ensure};

pub const MOST_COLUMNS: usize = 20_000;
pub const LONGEST_LINE: usize = 4 << 20;
/// Frames from one stream of history, when they are judged as they come.
pub const MOST_FRAMES: u64 = 200_000_000;
/// Values that are converted from another format, or kept in memory at once.
pub const MOST_VALUES: u64 = 1_000_000_000;
/// Larger values are no measurement, and frames do not carry them.
pub const LARGEST_VALUE: f64 = 1e15;

/// Beyond this many bytes, compressed data may grow by no more than [`MOST_EXPANSION`].
const FREELY_UNPACKED: u64 = 16 << 20;
const MOST_EXPANSION: u64 = 250;

pub fn check_columns(columns: usize) -> Result<()> {
    ensure!(columns <= MOST_COLUMNS, "it has more than {MOST_COLUMNS} columns or tags; export fewer");
    Ok(())
}

pub fn check_values(values: u64) -> Result<()> {
    ensure!(values <= MOST_VALUES, "it holds more than {MOST_VALUES} values; export fewer signals or a shorter time");
    Ok(())
}

pub fn check_expansion(packed: u64, unpacked: u64) -> Result<()> {
    ensure!(
        unpacked <= FREELY_UNPACKED.max(packed.saturating_mul(MOST_EXPANSION)),
        "it unpacks to more than {MOST_EXPANSION} times its size; if it is real history, unpack it to CSV first"
    );
    Ok(())
}
