//! Delimited text: from bytes to blocks of cells.

mod block;
mod chunks;
mod cursor;
pub mod number;
mod swar;

pub use block::{Block, Cell, Dialect};
pub use chunks::Chunks;
pub use cursor::{Cursor, WHITESPACE, as_cell};
