//! Cuts text into chunks of whole lines, so that they can be parsed in parallel.

use std::io::Read;

use anyhow::{Result, ensure};
use memchr::{memchr_iter, memrchr, memrchr_iter};

use crate::limits::MAX_LINE_BYTES;

/// Small enough that a chunk and its cells stay in the processor's cache.
const CHUNK_BYTES: usize = 128 << 10;

pub struct Chunks<R> {
    text: R,
    /// The start of a line whose end has not been read yet.
    unfinished: Vec<u8>,
}

impl<R: Read> Chunks<R> {
    pub fn new(text: R) -> Self {
        Self { text, unfinished: Vec::new() }
    }

    /// Empty at the end of the text.
    fn read(&mut self) -> Result<Vec<u8>> {
        let mut chunk = std::mem::take(&mut self.unfinished);
        loop {
            chunk.reserve(CHUNK_BYTES);
            if self.text.by_ref().take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? < CHUNK_BYTES {
                return Ok(chunk);
            }
            if let Some(end) = last_line_end(&chunk) {
                self.unfinished = chunk.split_off(end + 1);
                return Ok(chunk);
            }
            ensure!(chunk.len() <= MAX_LINE_BYTES, "it has a line longer than {} MB", MAX_LINE_BYTES >> 20);
        }
    }
}

impl<R: Read> Iterator for Chunks<R> {
    type Item = Result<Vec<u8>>;
    fn next(&mut self) -> Option<Self::Item> {
        self.read().map(|chunk| (!chunk.is_empty()).then_some(chunk)).transpose()
    }
}

/// The last line end outside quotes, or the last line end of all if an unbalanced quote leaves none outside.
fn last_line_end(bytes: &[u8]) -> Option<usize> {
    let quotes_in = |bytes| memchr_iter(b'"', bytes).count();
    let (mut quotes, mut counted_to) = (quotes_in(bytes), bytes.len());
    let outside_quotes = memrchr_iter(b'\n', bytes).find(|&end| {
        quotes -= quotes_in(&bytes[end..counted_to]);
        counted_to = end;
        quotes.is_multiple_of(2)
    });
    // A carriage return in the last byte may be half of a line end.
    outside_quotes.or_else(|| memrchr(b'\n', bytes)).or_else(|| memrchr(b'\r', &bytes[..bytes.len() - 1]))
}
