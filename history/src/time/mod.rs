//! Finds a file's time columns, and converts their many formats to UTC. Times and spans are in microseconds.

mod column;
mod order;
mod parse;
mod parts;
mod stated;
mod zone;

pub use column::{TimeColumn, holds_clocks, holds_times, is_time_name};
pub use order::AmbiguousDates;
pub use parse::{ParsedTime, Stamp};
pub use stated::zone_in;
pub use zone::WallClock;

const SECOND: i64 = 1_000_000;
const MINUTE: i64 = 60 * SECOND;
const HOUR: i64 = 60 * MINUTE;
pub const DAY: i64 = 24 * HOUR;
