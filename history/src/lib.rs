//! Reads plant history as historians, spreadsheets and researchers save it.
//!
//! ```text
//! source     converts any format to delimited text that can be read more than once
//! text       parses that text into blocks of cells, on every core
//! input      one input file: its header, the role of each column, and its key columns
//! rows       gives each row its time
//! stream     rows in time order, with their statistics  --> survey (signals, period)  --> framing (frames)
//! records    rows in file order, not resampled  --> table
//! ```
//!
//! A *wide* file has a column for each signal. In a *long* file, signals share columns, and a *tag* on each row names
//! the series. The layout is inferred from the *sample*, a file's first rows, with thresholds that are heuristics.

mod diagnostics;
mod files;
mod frames;
mod framing;
mod head;
mod history;
mod input;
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
mod rewrite;
mod routes;
mod rows;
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
