//! Reads plant history as historians, spreadsheets and researchers save it.
//!
//! ```text
//! source     any format, as delimited text that can be read again
//! text       blocks of cells, parsed on every core
//! sheet      one file, with the layout of its columns and the keys of its series
//! rows       each with its time, wide and long files alike
//! stream     rows in order of time, with a tally of them  --> survey (signals, period)  --> framing (frames)
//! records    rows as they were written  --> table
//! ```

mod files;
mod frames;
mod framing;
mod head;
mod history;
mod keys;
mod labels;
mod layout;
mod limits;
mod long;
mod names;
mod notes;
mod options;
mod quality;
mod records;
mod remarks;
mod rewrite;
mod routes;
mod rows;
mod sheet;
mod sorting;
mod source;
mod spans;
mod stream;
mod survey;
mod table;
mod tally;
mod text;
mod time;
mod unstack;

pub use frames::{Frames, Label};
pub use history::History;
pub use names::find_signals;
pub use notes::counted;
pub use options::{DateOrder, DecimalMark, Options, TimeRange};
pub use survey::{Concern, Part, Survey};
pub use table::{Column, Table, Values};
pub use text::as_cell;
