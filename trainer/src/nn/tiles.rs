//! Splits a batch into tiles of rows, which the cores process in parallel.

use levee_onnx::network::{PackedStack, Stage, TILE_ROWS};
use rayon::prelude::*;

/// Multiplications in a tile of a large network, and in the least work that is worth waking a core for.
const TILE_WORK: usize = 2_000_000;
const MIN_WORK: usize = 500_000;
/// With more rows in a tile, its tape would be evicted from the cache before the backward pass reads it.
const MAX_ROWS: usize = 128;
const MIN_ROWS: usize = 16;

/// Depends on the network and the batch alone, so that sums come out the same on any number of threads.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub rows: usize,
    min_tiles_per_core: usize,
}

impl Tiling {
    pub fn new(packed: &PackedStack, batch: usize) -> Self {
        let work = |stage: &Stage| stage.steps * stage.parameters().len();
        let row_work: usize = packed.stages.iter().map(work).sum();
        let tiles = batch.div_ceil((TILE_WORK / row_work).clamp(MIN_ROWS, MAX_ROWS));
        let tiles = if tiles > 1 { tiles.next_multiple_of(2) } else { 1 };
        let rows = batch.div_ceil(tiles).max(1).next_multiple_of(TILE_ROWS);
        Self { rows, min_tiles_per_core: MIN_WORK.div_ceil(rows * row_work) }
    }

    pub fn split(self, values: &[f32], width: usize) -> impl IndexedParallelIterator<Item = &[f32]> {
        values.par_chunks(self.rows * width).with_min_len(self.min_tiles_per_core)
    }

    pub fn split_mut(self, values: &mut [f32], width: usize) -> impl IndexedParallelIterator<Item = &mut [f32]> {
        values.par_chunks_mut(self.rows * width).with_min_len(self.min_tiles_per_core)
    }
}
