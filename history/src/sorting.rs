//! An external merge sort of rows by time, in memory that does not grow with the file.
//!
//! Rows are sorted a run at a time and written to a temporary file in pages. Reading merges the runs, with one page of
//! each in memory. Rows with the same time stay in the order written.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::io::{Read, Seek, SeekFrom, Write};
use std::ops::{ControlFlow, Range};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result};
use levee_shared::Time;
use tempfile::SpooledTempFile;

use crate::files::Files;
use crate::input::Depth;
use crate::limits;
use crate::rows::{Row, TimedBlock, Timing};
use crate::text::Block;

/// With their text and times, a run of narrow rows takes about 30 MB.
const RUN_CELLS: usize = 1 << 20;
/// The largest file has 1,000 runs, whose pages then take about 100 MB.
const PAGE_CELLS: usize = 1 << 12;
/// Sorted rows that take fewer bytes than this never reach the disk.
const MAX_BYTES_IN_MEMORY: usize = 8 << 20;

pub struct SortedRows {
    file: Mutex<SpooledTempFile>,
    runs: Vec<SortedRun>,
}

/// Rows of one file, in time order.
struct SortedRun {
    input: usize,
    /// The byte range of each page in the temporary file.
    pages: Vec<Range<u64>>,
}

/// The merge's position in one run.
struct RunCursor {
    page: TimedBlock,
    page_number: usize,
    row: usize,
}

impl SortedRows {
    pub fn of(files: &Files, inputs: &[usize], timing: Timing) -> Result<Self> {
        let mut sorted = Self { file: SpooledTempFile::new(MAX_BYTES_IN_MEMORY).into(), runs: Vec::new() };
        let mut values = 0;
        for &number in inputs {
            let input = &files.inputs[number];
            let cannot_sort = || format!("cannot sort {} by time", input.source.name);
            let (mut blocks, mut cells) = (Vec::new(), 0);
            files.for_each_timed_block(number, timing, Depth::Values, |block| {
                cells += block.times.len() * input.dialect.width;
                values += (block.times.len() * input.dialect.width) as u64;
                limits::check_values(values).with_context(cannot_sort)?;
                blocks.push(block);
                if cells >= RUN_CELLS {
                    sorted.add_run(number, input.dialect.width, &blocks).with_context(cannot_sort)?;
                    blocks.clear();
                    cells = 0;
                }
                Ok(ControlFlow::Continue(()))
            })?;
            sorted.add_run(number, input.dialect.width, &blocks).with_context(cannot_sort)?;
        }
        Ok(sorted)
    }

    pub fn for_each_row(&self, files: &Files, mut visit: impl FnMut(Row<'_>) -> Result<()>) -> Result<()> {
        let mut positions = self.runs.iter().map(|run| self.start_of_page(run, 0)).collect::<Result<Vec<_>>>()?;
        let mut next_times: BinaryHeap<_> =
            positions.iter().enumerate().map(|(run, position)| Reverse((position.page.times[0], run))).collect();
        while let Some(mut earliest) = next_times.peek_mut() {
            let Reverse((time, run)) = &mut *earliest;
            let (position, run) = (&mut positions[*run], &self.runs[*run]);
            visit(files.row(&position.page, position.row))?;
            position.row += 1;
            if position.row == position.page.times.len() {
                if position.page_number + 1 == run.pages.len() {
                    PeekMut::pop(earliest);
                    continue;
                }
                *position = self.start_of_page(run, position.page_number + 1)?;
            }
            *time = position.page.times[position.row];
        }
        Ok(())
    }

    fn add_run(&mut self, input: usize, width: usize, blocks: &[TimedBlock]) -> Result<()> {
        let mut order: Vec<(Time, u32, u32)> = Vec::new();
        for (block, number) in blocks.iter().zip(0..) {
            order.extend(block.times.iter().zip(0..).map(|(&time, row)| (time, number, row)));
        }
        order.sort();
        let (file, mut pages) = (self.file.get_mut().unwrap_or_else(PoisonError::into_inner), Vec::new());
        for rows in order.chunks(PAGE_CELLS.div_ceil(width)) {
            let times: Vec<_> = rows.iter().map(|(time, ..)| time.micros()).collect();
            let rows = rows.iter().map(|&(_, block, row)| (&blocks[block as usize].block, row as usize));
            let (start, bytes) = (file.stream_position()?, postcard::to_stdvec(&(times, Block::gather(width, rows)))?);
            file.write_all(&bytes).context("cannot write a temporary file; set TMPDIR to a folder with room")?;
            pages.push(start..start + bytes.len() as u64);
        }
        self.runs.extend((!pages.is_empty()).then_some(SortedRun { input, pages }));
        Ok(())
    }

    fn start_of_page(&self, run: &SortedRun, page_number: usize) -> Result<RunCursor> {
        let Range { start, end } = run.pages[page_number];
        let (mut file, mut bytes) =
            (self.file.lock().unwrap_or_else(PoisonError::into_inner), vec![0; (end - start) as usize]);
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut bytes)?;
        let (times, block): (Vec<i64>, Block) = postcard::from_bytes(&bytes)?;
        let times = times.into_iter().map(Time::from_micros).collect();
        Ok(RunCursor { page: TimedBlock { input: run.input, block, times }, page_number, row: 0 })
    }
}
