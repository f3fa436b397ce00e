//! The sizes past which a file is refused. `docs/history.md` lists them.

use anyhow::{Result, ensure};

pub const MAX_COLUMNS: usize = 20_000;
pub const MAX_LINE_BYTES: usize = 4 << 20;
/// Frames from one stream, even if they are scored without being stored.
pub const MAX_FRAMES: u64 = 200_000_000;
/// Values that are converted from another format, or kept in memory at once.
pub const MAX_VALUES: u64 = 1_000_000_000;
/// Values of this magnitude or more are not measurements, and are left out of frames.
pub const MAX_VALUE: f64 = 1e15;

/// Beyond this many bytes, compressed data may grow by no more than [`MAX_EXPANSION`].
const EXPANSION_EXEMPT_BYTES: u64 = 16 << 20;
const MAX_EXPANSION: u64 = 250;

pub fn check_columns(columns: usize) -> Result<()> {
    ensure!(columns <= MAX_COLUMNS, "it has more than {MAX_COLUMNS} columns or tags; export fewer");
    Ok(())
}

pub fn check_values(values: u64) -> Result<()> {
    ensure!(values <= MAX_VALUES, "it holds more than {MAX_VALUES} values; export fewer signals or a shorter time");
    Ok(())
}

pub fn check_expansion(packed: u64, unpacked: u64) -> Result<()> {
    ensure!(
        unpacked <= EXPANSION_EXEMPT_BYTES.max(packed.saturating_mul(MAX_EXPANSION)),
        "it unpacks to more than {MAX_EXPANSION} times its size; if it is real history, unpack it to CSV first"
    );
    Ok(())
}
