//! Delimited text: from bytes to blocks of cells.

mod block;
mod chunks;
mod cursor;
mod head;
pub mod number;
mod word;

pub use block::{Block, Cell, Dialect};
pub use chunks::Chunks;
pub use cursor::{Cursor, as_cell};
pub use head::{Head, Record, SAMPLE_ROWS, records};
